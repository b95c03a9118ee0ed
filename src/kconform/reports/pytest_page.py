"""pytest.html, made by replaying the results to pytest-html in a pytest session of their own.

The live run cannot feed it: its memory would grow with each case, and a crash would lose the page.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from importlib import import_module
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from typing import Any, Literal, TextIO

import pytest

from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, Row, pairs
from kconform.reports.statuses import FLAGS
from kconform.reports.warnings import run_warnings
from kconform.text import figure, listed

# pytest-html draws every row at once, so a huge report lists its findings and a sample of the rest.
ALL_ROWS_UP_TO = 20_000
GRAVEST_ROWS = 5000
_SAMPLED_ROWS = 600

_PLUGINS = [import_module(name) for name in ("pytest_metadata.plugin", "pytest_html.plugin")]
_COUNTED_AS = {"crashed": "failed", "timeout": "failed", "unsupported": "skipped", "not_run": "error"}
_WORDS = {
    "failed": "failed",
    "error": "errors",
    "xpassed": "unexpected passes",
    "xfailed": "expected failures",
    "skipped": "skipped",
    "passed": "passed",
}
_NOT_FAILED = ("passed", "skipped", "xfailed")
# Built-in plugins that print, write, or change the state of the process.
_UNWANTED = (
    "cacheprovider capture debugging doctest faulthandler junitxml legacypath logging pastebin stepwise"
    " subtests terminal terminalprogress threadexception tmpdir unittest unraisableexception warnings"
)


def write(merged: MergedRuns, file: TextIO) -> None:
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DEBUG"):
            patch.delenv(name, raising=False)
        page = Path(folder, "pytest.html")
        arguments = [f"--html={page}", "--self-contained-html", "--noconftest", "--assert=plain"]
        arguments += [
            "-c",
            os.devnull,
            f"--rootdir={folder}",
            *(f"-pno:{name}" for name in _UNWANTED.split()),
        ]
        code = pytest.main(arguments, [*_PLUGINS, _Replay(merged)])
        if code == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise RuntimeError(f"pytest-html could not make its page: pytest ended with {code!r}")
        with page.open(encoding="utf-8") as made:
            shutil.copyfileobj(made, file)


class _Replay:
    """pytest-html escapes logs, but not ids, cells, summaries or metadata: those are escaped here."""

    def __init__(self, merged: MergedRuns) -> None:
        self._merged = merged
        self._listed = merged.rows if len(merged.rows) <= ALL_ROWS_UP_TO else self._sample()
        self._all_kinds = Counter(map(self._kind, merged.rows))
        self._listed_kinds = Counter(map(self._kind, self._listed))

    def _sample(self) -> list[Row]:
        """Findings first. No kind of result, device or op crowds out another."""
        queues: dict[bool, defaultdict[str, list[Row]]] = {True: defaultdict(list), False: defaultdict(list)}
        for row in self._merged.rows:
            queues[self._merged.is_finding(row)][self._kind(row)].append(row)
        chosen: list[Row] = []
        for is_finding, most in ((True, GRAVEST_ROWS), (False, _SAMPLED_ROWS)):
            kinds = [
                _by_turns(list(rows) for _, rows in groupby(kind, lambda row: (row.device, row.op)))
                for kind in queues[is_finding].values()
            ]
            chosen += islice(_by_turns(kinds), min(most, GRAVEST_ROWS - len(chosen)))
        return sorted(chosen, key=lambda row: (row.device, row.op))

    def pytest_metadata(self, metadata: dict[str, str]) -> None:
        metadata.clear()
        for device in self._merged.devices:
            first = device.first
            facts = [first.hardware, pairs(first.versions, " "), *first.emulation, *first.patches]
            metadata[escape(device.name)] = escape("; ".join(filter(None, facts)))

    def pytest_html_report_title(self, report: Any) -> None:
        report.title = "kconform results"
        for kind, number in (self._all_kinds - self._listed_kinds).items():
            report.outcomes[kind]["value"] += number

    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        lines = [
            " ".join([f"{d.name}: {d.scope.headline}.", *d.scope.sentences]) for d in self._merged.devices
        ]
        lines += run_warnings(self._merged)
        if self._listed_kinds != self._all_kinds:
            shares = [
                f"{self._listed_kinds[kind]:,} of {n:,} {_WORDS[kind]}" for kind, n in self._all_kinds.items()
            ]
            lines.append(
                f"Every result is counted below, but the list holds only {listed(shares)}."
                " index.html and results.csv list them all."
            )
        prefix += [f"<p>{escape(line)}</p>" for line in lines]
        prefix.append('<p>The full report is <a href="index.html">index.html</a>.</p>')

    def pytest_html_results_table_header(self, cells: list[str]) -> None:
        cells[3:] = [f"<th>{title}</th>" for title in ("Status", *FIGURES.values())]

    def pytest_html_results_table_row(self, report: Any, cells: list[str]) -> None:
        if report.when == "teardown":
            cells.clear()
            return
        if (row := report.row) is None:
            cells[1] = f'<td class="col-testId">{report.nodeid}</td>'
            cells[3:] = ["<td>error</td>", *["<td></td>"] * len(FIGURES)]
            return
        cells[1] = f'<td class="col-testId">{escape(self._test_id(row))}</td>'
        status = f"{row.status} ({row.check})" if row.check else row.status
        cells[3:] = [
            f"<td>{escape(status)}</td>",
            *(f"<td>{figure(getattr(row, key))}</td>" for key in FIGURES),
        ]

    def pytest_collection(self) -> bool:
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        log = session.config.hook.pytest_runtest_logreport
        errors = (report for device in self._merged.devices for report in _run_errors(device))
        for report in chain(errors, map(self._report, self._listed)):
            log(report=report)
            log(report=pytest.TestReport(report.nodeid, report.location, {}, "passed", None, "teardown"))
        # The page would give the time that this replay took as that of the tests.
        for plugin in session.config.pluginmanager.get_plugins():
            if "_suite_start_time" in getattr(plugin, "__dict__", ()):
                vars(plugin)["_suite_start_time"] -= sum(row.seconds for row in self._merged.rows)
        return True

    def _test_id(self, row: Row) -> str:
        return f"{self._merged.devices[row.device].name}::{row.case}"

    def _kind(self, row: Row) -> str:
        kind = _COUNTED_AS.get(row.status, row.status)
        return "failed" if kind in _NOT_FAILED and self._merged.is_finding(row) else kind

    def _report(self, row: Row) -> pytest.TestReport:
        kind = self._kind(row)
        outcome: Literal["passed", "failed", "skipped"] = "failed"
        if kind in _NOT_FAILED:
            outcome = "passed" if kind == "passed" else "skipped"
        lines = [row.headline(), *map(": ".join, row.remarks()), row.metrics_text()]
        lines += [FLAGS[flag] for flag in row.flags.split()]
        if outcome == "failed":
            lines += [f"Rerun: {self._merged.rerun_command(row)}", self._merged.rerun_needs(row)]
        name = escape(self._test_id(row))
        report = pytest.TestReport(
            name,
            (name, None, name),
            {},
            outcome,
            None,
            "setup" if kind == "error" else "call",
            sections=[(row.function or row.op, "\n".join(filter(None, lines)))],
            duration=row.seconds,
            row=row,
        )
        if kind in ("xfailed", "xpassed"):
            report.wasxfail = row.reason
        return report


def _run_errors(device: Column) -> Iterator[pytest.TestReport]:
    """The page must not be all green where results are missing, or a claim fails."""
    for test, message in device.run_errors.items():
        name, sections = escape(f"{device.name}::{test}"), [(device.name, message)]
        yield pytest.TestReport(name, (name, None, name), {}, "failed", None, "setup", sections, row=None)


def _by_turns(queues: Iterable[Iterable[Row]]) -> Iterator[Row]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))
