"""Writing a run's results as they come, and its reports and exit code at the end. One process does this."""

from __future__ import annotations

import hashlib
import itertools
import shlex
from collections.abc import Generator, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import pytest

from kconform.errors import InputError, Place
from kconform.exit_codes import BAD_INPUT, FINDINGS_MADE, NO_FINDINGS, NOT_VERIFIED
from kconform.plugin.collection import CaseItem, Collection, split_node_id
from kconform.plugin.interrupts import Interrupts
from kconform.plugin.options import Request
from kconform.plugin.terminal import Terminal
from kconform.reports import write_reports
from kconform.results.records import FINDINGS, Result, outcome
from kconform.results.writer import ResultsWriter, already_there, finished_ids, results_path
from kconform.run.execution import Execution, result_line
from kconform.text import slug


class Recording:
    def __init__(
        self, config: pytest.Config, request: Request, collection: Collection, execution: Execution
    ) -> None:
        self._config = config
        self._request = request
        self._collection = collection
        self._execution = execution
        self._terminal = Terminal(config)
        self._interrupts = Interrupts(config)
        self._out = request.out
        self._planned: dict[str, list[str]] = {name: [] for name in execution.backends}
        self._writers: dict[str, ResultsWriter] = {}
        self._workers = itertools.count()
        self._opened = False
        self.exit_code: int | None = None
        if self._out and self._out.exists() and not self._out.is_dir():
            raise InputError("--out must be a folder", Place(self._out))
        for backend in execution.backends if self._out else ():
            if not request.resume and self._path(backend).exists():
                raise already_there(self._path(backend))
        if request.resume:
            collection.done = {backend: finished_ids(self._path(backend)) for backend in execution.backends}
        config.pluginmanager.register(self._terminal, "kconform-terminal")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["kconform"] = {
            "backends": self._execution.backends,
            "index": next(self._workers),
            "done": {backend: sorted(ids) for backend, ids in self._collection.done.items()},
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: list[str]) -> None:
        self._open(map(split_node_id, ids))
        # The cases run in the other processes: this one's workers were needed for the first lines only.
        self._execution.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not self._config.pluginmanager.has_plugin("dsession"):
            self._open((item.case.id, item.backend) for item in session.items if isinstance(item, CaseItem))

    def _open(self, collected: Iterable[tuple[str, str]]) -> None:
        if self._opened:
            return
        self._opened = True
        for case_id, backend in collected:
            if backend in self._planned and case_id in self._collection.cases:
                self._planned[backend].append(case_id)
        for backend in self._planned:
            if trouble := self._execution.trouble_on_other_devices(backend):
                self._stop(trouble, NOT_VERIFIED)
        try:
            for backend, ids in self._planned.items():
                if all_ids := sorted({*ids, *self._collection.done.get(backend, ())}):
                    self._open_file(backend, all_ids)
        except InputError as error:
            self._stop(str(error), BAD_INPUT)
        self._terminal.begin(sum(map(len, self._planned.values())))

    def _stop(self, cause: str, exit_code: int) -> NoReturn:
        self.exit_code = exit_code
        self._terminal.error(cause)
        pytest.exit("kconform stopped", exit_code)

    def _open_file(self, backend: str, ids: list[str]) -> None:
        run = self._execution.header(backend)
        self._execution.known_failures(backend)
        run["planned"] = len(ids)
        run["selection_hash"] = hashlib.sha256("\n".join(ids).encode()).hexdigest()[:16]
        with self._interrupts.deferred():
            self._writers[backend] = ResultsWriter(self._path(backend), run, self._request.resume)
        self._terminal.announce(run, chosen_for_user=not self._request.backends)

    def _path(self, backend: str) -> Path:
        if self._out is None:
            self._out = _new_folder()
        name = slug(self._execution.label(backend))
        return results_path(self._out, name, self._request.shard)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        # Taken off the report, which pytest keeps to the end of the run.
        result: Result | None = vars(report).pop("kconform_result", None)
        case_id, backend = split_node_id(report.nodeid)
        if (
            result is None
            and report.failed
            and backend in self._writers
            and case_id in self._collection.cases
        ):
            # Our own code raised, or an xdist process died.
            result = result_line(
                backend, self._collection.cases[case_id], outcome("error", report.longreprtext)
            )
        if result:
            self._write(result)
        return (yield)

    def _write(self, result: Result) -> None:
        writer = self._writers[result["backend"]]
        try:
            with self._interrupts.deferred():
                writer.write(result)
        except OSError as error:
            self._stop(_cannot_write(writer, error), NOT_VERIFIED)
        self._terminal.advance(result, self._execution.rerun_command(result["backend"]))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with suppress(KeyboardInterrupt), self._interrupts.deferred():
            self._terminal.end()
            self._execution.close()
            if self.exit_code is None:
                self.exit_code = self._finish(session)
        if self._terminal.totals:
            self._write_reports()
        if self.exit_code is not None and (self.exit_code or not self._request.other_args):
            session.exitstatus = self.exit_code

    def _finish(self, session: pytest.Session) -> int:
        if not self._writers:
            if session.exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
                return NOT_VERIFIED
            empty_shard = not self._collection.cases
            self._terminal.notes.append(
                "This shard has no cases." if empty_shard else "No case matches the selection."
            )
            return NOT_VERIFIED if empty_shard else BAD_INPUT
        for backend, writer in self._writers.items():
            try:
                self._close_file(backend)
            except OSError as error:
                self._terminal.notes.append(_cannot_write(writer, error))
                return NOT_VERIFIED
            self._terminal.totals.append((self._execution.header(backend), writer.counts))
            self._terminal.notes += self._stale_entries(backend)
        return self._verdict()

    def _close_file(self, backend: str) -> None:
        writer = self._writers[backend]
        stopped = outcome("not_run", "the run was stopped before this case finished")
        out = shlex.quote(str(self._out))
        hint = f"The run was stopped. To finish it, add to its command: --resume --out {out}"
        for case_id in self._planned[backend]:
            if case_id not in writer.written:
                writer.write(result_line(backend, self._collection.cases[case_id], stopped))
                if hint not in self._terminal.notes:
                    self._terminal.notes.append(hint)
        writer.close()

    def _write_reports(self) -> None:
        assert self._out is not None
        own = [writer.path for writer in self._writers.values()]
        try:
            try:
                # Runs with other labels may share the folder, and stay in its reports.
                self._terminal.report = write_reports(sorted(self._out.glob("*.jsonl")), self._out)
            except InputError as error:
                self._terminal.notes.append(f"Left out of the report: {error}")
                self._terminal.report = write_reports(own, self._out)
        except (InputError, OSError) as error:
            self._terminal.notes.append(
                f"The results are in {self._out}, but no report could be written: {error}"
            )
        except KeyboardInterrupt:
            self._terminal.notes.append(
                f"The results are in {self._out}; `kconform report` makes the reports."
            )

    def _stale_entries(self, backend: str) -> list[str]:
        """Entries that this run gives no use for. Only a run of a whole level can tell."""
        request, selection = self._request, self._request.selection
        narrowed = selection.ids or selection.tags or request.shard or selection.level == "smoke"
        if narrowed or len(self._writers[backend].written) < len(self._collection.cases):
            return []
        return self._execution.stale_entries(backend, self._collection.cases, self._writers[backend].path)

    def _verdict(self) -> int:
        counts = [writer.counts for writer in self._writers.values()]
        if any("unavailable" in self._execution.header(backend) for backend in self._writers):
            return NOT_VERIFIED
        if any(ids and backend not in self._writers for backend, ids in self._planned.items()):
            return NOT_VERIFIED
        if any(FINDINGS & each.keys() for each in counts):
            return FINDINGS_MADE
        return NO_FINDINGS if all(each["passed"] or each["xfailed"] for each in counts) else NOT_VERIFIED


def _cannot_write(writer: ResultsWriter, error: OSError) -> str:
    return f"{writer.path}: {error.strerror}; make room, then finish the run with --resume"


def _new_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = Path("reports", stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot make {folder}: {error.strerror}; give --out") from None
        break
    return folder
