"""One pytest item for each case and backend."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from kconform.contract.case import Case
from kconform.plugin.options import Invocation
from kconform.results.records import Result
from kconform.results.scope import finding_lines, is_finding
from kconform.run.execution import BackendRun
from kconform.text import clean


def item_name(case: Case, backend: str) -> str:
    return f"{case.id}[{backend}]"


def split_node_id(node_id: str) -> tuple[str, str]:
    """The case's id and the backend."""
    case_id, _, backend = node_id.rpartition("::")[2].partition("[")
    return case_id, backend.removesuffix("]")


def failure_text(result: Result, rerun: Sequence[str]) -> str:
    return "\n".join([*finding_lines(result), f"Run it again: {shlex.join([*rerun, result['case']])}"])


class Collection:
    def __init__(
        self,
        config: pytest.Config,
        invocation: Invocation,
        cases: Sequence[Case],
        runs: Mapping[str, BackendRun],
        done: Mapping[str, set[str]],
    ) -> None:
        self.cases = {case.id: case for case in cases}
        self.runs = runs
        self._done = done
        """For each backend, the ids that an earlier part of this run has finished."""
        self.by_file: dict[Path, list[Case]] = {}
        resolved: dict[Path, Path] = {}
        for case in cases:
            assert case.place is not None
            if (file := resolved.get(case.place.file)) is None:
                file = resolved[case.place.file] = Path(os.path.abspath(case.place.file))
            self.by_file.setdefault(file, []).append(case)
        self._invocation = invocation
        self._root = config.rootpath

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # The files are known already; pytest is not asked to search for them.
        session.config.args[:] = self._invocation.other_args

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        wanted = {node_id for node_id in self._invocation.node_ids if "[" in node_id}
        narrowed = {node_id.partition("[")[0] for node_id in wanted}
        for path, cases in self.by_file.items():
            # pytest stores ids as UTF-8, which a path's undecodable bytes are not.
            node_id = clean(Path(os.path.relpath(path, self._root)).as_posix())
            file = CaseFile.from_parent(session, path=path, nodeid=node_id, cases=cases, runs=self.runs)
            file_items = [
                item for item in file.collect() if item.case.id not in narrowed or item.name in wanted
            ]
            session.ihook.pytest_collectreport(
                report=pytest.CollectReport(node_id, "passed", None, [*file_items])
            )
            items += file_items

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_collection_modifyitems")
    def pytest_leave_out_finished(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        # After -k and the like have had their say.
        yield
        items[:] = [
            item
            for item in items
            if not isinstance(item, CaseItem) or item.case.id not in self._done.get(item.run.backend, ())
        ]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = [item for item in session.items if isinstance(item, CaseItem)]
        for run in self.runs.values():
            run.plan([item.case for item in items if item.run is run])

    def close(self) -> None:
        for run in self.runs.values():
            run.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and call.when == "call" and item.result:
            fill_report(report, item)
        return report


def fill_report(report: pytest.TestReport, item: CaseItem) -> None:
    """Sets the outcome directly: raising for each of thousands of cases would cost more than running them."""
    result, item.result = item.result, None
    assert result is not None
    vars(report)["kconform_result"] = result
    status = result["status"]
    if status != "not_run" and is_finding(result, item.run.request.require_all):
        report.outcome = "failed"
        report.longrepr = failure_text(result, item.run.rerun_command)
    elif status != "passed":
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.line, f"{status}: {result['message']}")
        if status == "xfailed":
            report.wasxfail = result["reason"]


class CaseFile(pytest.File):
    def __init__(self, *, cases: Sequence[Case], runs: Mapping[str, BackendRun], **node: Any) -> None:
        super().__init__(**node)
        self._cases = cases
        self._runs = runs

    def collect(self) -> Iterator[CaseItem]:
        for case in self._cases:
            for run in self._runs.values():
                yield CaseItem.from_parent(self, case=case, run=run)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, run: BackendRun, **node: Any) -> None:
        name = item_name(case, run.backend)
        # Spelt out, so that pytest splits the backend off just as when it reads the id back for --lf.
        super().__init__(name, nodeid=f"{node['parent'].nodeid}::{name}", **node)
        self.case = case
        self.run = run
        self.result: Result | None = None
        self.extra_keyword_matches.update(case.tags)

    @property
    def line(self) -> int:
        return (self.case.place and self.case.place.line) or 1

    def runtest(self) -> None:
        self.result = self.run.run(self.case)

    @property
    def location(self) -> tuple[str, int, str]:
        """Not cached as other items' is: there are many items, and they last the whole run."""
        return self.nodeid.partition("::")[0], self.line - 1, self.name

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name
