"""What a run shows in the terminal: where it runs, its progress, and a closing summary."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Collection, Generator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from kconform.contract.case import Case
from kconform.plugin.collection import failure_text
from kconform.progress import Progress, duration
from kconform.results.records import Result, Run
from kconform.results.scope import Scope, is_finding
from kconform.run.request import Request
from kconform.text import clean, count, listed

_MOST_FAILURES_SHOWN = 8
_LONG_CASE_SECONDS = 3.0


class Terminal:
    def __init__(self, config: pytest.Config, require_all: bool) -> None:
        self._require_all = require_all
        self.totals: list[tuple[Run, Scope]] = []
        self.notes: list[str] = []
        self.claims: list[tuple[str, str, list[str]]] = []
        """With --profile: each verdict, its colour, and the lines under it."""
        self.report: Path | None = None
        self._config = config
        self._showing = ExitStack()
        self._total = self._done = self._findings = 0
        self._running: dict[str, float] = {}
        """When each case in hand began, oldest first."""
        # One of each kind, so that the first fault does not crowd out the others.
        self._shown: dict[tuple[str, ...], str] = {}
        self._reasons: dict[str, Counter[str]] = {}

    def introduce(self, request: Request, cases: Collection[Case]) -> None:
        selection = request.selection
        source = listed(list(map(str, selection.paths)), limit=3) or "the whole suite"
        ops = listed(sorted({case.op for case in cases}), limit=4)
        if request.profile:
            self._line(f"kconform: {count(len(cases), 'case')} of {ops}, from the profile {request.profile}")
            return
        self._line(
            f"kconform: {count(len(cases), 'case')} of {ops}, from {source} at level {selection.level}"
        )
        if not (
            selection.paths or selection.ops or selection.tags or selection.ids or selection.level == "smoke"
        ):
            self._line("  For fewer, give --level smoke, --op or a case file.")

    def announce(self, run: Run, chosen_for_user: bool) -> None:
        if "unavailable" in run:
            return
        how = " (the default here; choose another with --backend)" if chosen_for_user else ""
        self._line(
            f"backend {run['backend']}{how}: {run['planned']} cases on {run['device']}, {run['device_name']}"
        )
        if hosts := [f"host {at} ({each['name']})" for at, each in enumerate(run.get("host_details", ()))]:
            self._line(f"  Groups of ranks are spread over {listed(hosts)}. Other ops run on host 0.")
        for note in (*run["emulation"], *run["patches"]):
            self._line(f"  {note}")

    def begin(self, total: int) -> None:
        if not total or self._config.option.verbose > 0:
            return
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            self._total = total
            reporter.showfspath = False
            reporter.flush()
            # While a case runs, pytest has the standard output captured.
            stream = self._showing.enter_context(open(os.dup(1), "w", errors="replace"))  # noqa: SIM115
            self._showing.enter_context(Progress(self._status, stream))

    def _status(self) -> tuple[float, str]:
        words = f"{self._done:,}/{self._total:,} cases, {count(self._findings, 'finding')}"
        for node_id, started in list(self._running.items())[:1]:
            name, seconds = node_id.rpartition("::")[2], time.monotonic() - started
            is_long = seconds > _LONG_CASE_SECONDS
            words += f", {duration(seconds)} in {name}" if is_long else f", at {name.partition('-')[0]}"
        return self._done / self._total, words

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running[nodeid] = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup":
            self._running.pop(report.nodeid, None)

    def advance(self, result: Result, rerun: Sequence[str]) -> None:
        self._done += 1
        status = result["status"]
        if status in ("unsupported", "not_run"):
            reasons = self._reasons.setdefault(f"{result['backend']} {status}", Counter())
            if len(reasons) < 100 or result["message"] in reasons:
                reasons[result["message"]] += 1
        if status != "not_run" and is_finding(result, self._require_all):
            self._findings += 1
            kind = (result["backend"], result["op"], status, str(result["check"]))
            if kind not in self._shown and len(self._shown) < _MOST_FAILURES_SHOWN:
                self._shown[kind] = f"{result['case']}[{result['backend']}]\n{failure_text(result, rerun)}"

    def error(self, cause: str) -> None:
        self.end()
        self._line(f"error: {cause}", red=True)

    def end(self) -> None:
        self._showing.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        category, letter, word = yield
        # The progress takes the place of pytest's dots.
        return (category, "", "") if self._total else (category, letter, word)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if not self.totals and not self.notes:
            return
        terminalreporter.section("kconform")
        if self._config.option.tbstyle == "no":
            for text in self._shown.values():
                self._line(text + "\n")
            if (rest := self._findings - len(self._shown)) > 0:
                self._line(f"The report has {count(rest, 'more finding')}.\n")
        for run, scope in self.totals:
            self._summarise(run, scope)
        for note in self.notes:
            self._line(note, yellow=True)
        for verdict, colour, lines in self.claims:
            self._line(verdict, bold=True, **{colour: True})
            for line in lines:
                self._line(f"  {line}")
        if self.report:
            self._line(f"Report: {self.report.absolute()}", bold=True)

    def _summarise(self, run: Run, scope: Scope) -> None:
        if "unavailable" in run:
            self._line(f"{run['backend']} cannot start: {run['unavailable']}", red=True)
            return
        self._line(f"{run['label']}: {scope.headline}", green=scope.is_clean, red=bool(scope.exit_code))
        for sentence in scope.sentences:
            self._line(f"  {sentence}")
        mostly_declined = scope.statuses["unsupported"] > scope.statuses["passed"]
        for status in ("not_run", "unsupported") if mostly_declined else ("not_run",):
            for reason, times in self._reasons.get(f"{run['backend']} {status}", Counter()).most_common(3):
                self._line(f"  {times} {status}: {reason}")

    def _line(self, text: str, **markup: bool) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            # A kernel's words must not drive the terminal.
            reporter.write_line(clean(text, len(text)), **markup)
