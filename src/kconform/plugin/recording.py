"""Passing pytest's events on to the run's recorder and the terminal, and writing the reports at the end."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pytest

from kconform.errors import InputError
from kconform.exit_codes import BAD_INPUT, FINDINGS_MADE, NOT_VERIFIED
from kconform.plugin.collection import CaseItem, Collection, split_node_id
from kconform.plugin.interrupts import Interrupts
from kconform.plugin.options import Invocation
from kconform.plugin.profile_run import certify_runs, claim_keys
from kconform.plugin.terminal import Terminal
from kconform.reports import write_folder_reports
from kconform.results.records import Result, outcome
from kconform.run.execution import result_line
from kconform.run.recorder import CannotGoOn, Recorder
from kconform.signoff.reported import profile_verdict


class Recording:
    def __init__(
        self, config: pytest.Config, invocation: Invocation, collection: Collection, recorder: Recorder
    ) -> None:
        self._config = config
        self._invocation = invocation
        self._collection = collection
        self._runs = collection.runs
        self._recorder = recorder
        self._terminal = Terminal(config, invocation.request.require_all)
        self._interrupts = Interrupts(config)
        self._workers = itertools.count()
        self._opened = False
        self.exit_code: int | None = None
        config.pluginmanager.register(self._terminal, "kconform-terminal")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["kconform"] = {
            "backends": list(self._runs),
            "index": next(self._workers),
            "done": {backend: sorted(ids) for backend, ids in self._recorder.done.items()},
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: list[str]) -> None:
        self._open(map(split_node_id, ids))
        # The cases run in the other processes: this one's workers were needed for the first lines only.
        self._collection.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not self._config.pluginmanager.has_plugin("dsession"):
            items = (item for item in session.items if isinstance(item, CaseItem))
            self._open((item.case.id, item.run.backend) for item in items)

    def _open(self, collected: Iterable[tuple[str, str]]) -> None:
        if self._opened:
            return
        self._opened = True
        with self._stopping_on_trouble():
            total = self._recorder.plan(collected)
            if total:
                self._terminal.introduce(self._invocation.request, self._collection.cases.values())
            for header in filter(None, map(self._recorder.header, self._runs)):
                with self._interrupts.deferred():
                    self._recorder.open(header | claim_keys(self._invocation.claim))
                self._terminal.announce(header, chosen_for_user=not self._invocation.request.backends)
        self._terminal.begin(total)

    @contextmanager
    def _stopping_on_trouble(self) -> Iterator[None]:
        try:
            yield
        except (CannotGoOn, InputError) as error:
            self.exit_code = BAD_INPUT if isinstance(error, InputError) else NOT_VERIFIED
            self._terminal.error(str(error))
            pytest.exit("kconform stopped", self.exit_code)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        # Taken off the report, which pytest keeps to the end of the run.
        result: Result | None = vars(report).pop("kconform_result", None)
        case_id, backend = split_node_id(report.nodeid)
        case = self._collection.cases.get(case_id)
        if result is None and report.failed and case and backend in self._recorder.writers:
            # Our own code raised, or an xdist process died.
            result = result_line(backend, case, outcome("error", report.longreprtext))
        if result:
            with self._stopping_on_trouble(), self._interrupts.deferred():
                self._recorder.write(result)
            self._terminal.advance(result, self._runs[backend].rerun_command)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with suppress(KeyboardInterrupt), self._interrupts.deferred():
            self._terminal.end()
            self._collection.close()
            if self.exit_code is None:
                self.exit_code = self._finish(session)
        if self._invocation.claim and self.exit_code not in (None, BAD_INPUT):
            own = [each.path for each in self._recorder.writers.values()]
            if not certify_runs(self._invocation.claim, own, self._terminal) or self.exit_code:
                self.exit_code = FINDINGS_MADE
        if self._terminal.totals:
            self._write_reports()
        if self.exit_code is not None and (self.exit_code or not self._invocation.other_args):
            session.exitstatus = self.exit_code

    def _finish(self, session: pytest.Session) -> int:
        notes, writers = self._terminal.notes, self._recorder.writers
        if not writers:
            if session.exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
                return NOT_VERIFIED
            if self._invocation.claim:
                notes.append("The options leave none of the profile's cases, so the claim fails.")
                return FINDINGS_MADE
            empty_shard = not self._collection.cases
            notes.append("This shard has no cases." if empty_shard else "No case matches the selection.")
            return NOT_VERIFIED if empty_shard else BAD_INPUT
        try:
            exit_code = self._recorder.finish()
        except CannotGoOn as error:
            notes.append(str(error))
            return NOT_VERIFIED
        self._terminal.totals += [(self._runs[name].header, each.scope) for name, each in writers.items()]
        notes += self._recorder.notes
        return exit_code

    def _write_reports(self) -> None:
        assert self._recorder.out is not None
        own = [each.path for each in self._recorder.writers.values()]
        claims = partial(profile_verdict, folders=(), out=self._recorder.out)
        self._terminal.report, notes = write_folder_reports(self._recorder.out, own, claims)
        self._terminal.notes += notes
