"""A whole search: its files, its backends one after another, and its exit code."""

from __future__ import annotations

import shlex
import signal
from collections.abc import Sequence
from dataclasses import replace

from kconform.errors import InputError, Place
from kconform.exit_codes import combined
from kconform.reports import write_folder_reports
from kconform.results.files import replacing
from kconform.results.writer import already_there, results_path
from kconform.run.execution import default_backend
from kconform.run.recorder import CannotGoOn, new_folder
from kconform.run.request import Request
from kconform.search.backend_search import BackendSearch, Extent
from kconform.search.causes import Cause, Causes
from kconform.search.terminal import Terminal, say
from kconform.suite.entry import Entry, read_entries
from kconform.suite.plan import files_to_read, load_cases
from kconform.suite.selection import ops_meant
from kconform.text import count, slug


def entries_by_op(request: Request) -> dict[str, Sequence[Entry]]:
    """The ops to search, each with the entries that its cases start from. An op need have none."""
    suites, selection = request.suites, request.selection
    entries = [entry for file in files_to_read(suites, selection) for entry in read_entries(file, suites)]
    ops = ops_meant(suites, selection.ops) or list(suites.op_names())
    if selection.tags or selection.ids:
        chosen = {(case.op, case.name) for case in load_cases(suites, selection, cache=False)}
        entries = [entry for entry in entries if (entry.op.name, entry.name) in chosen]
        ops = [op for op in ops if any(entry.op.name == op for entry in entries)]
    return {op: [entry for entry in entries if entry.op.name == op] for op in ops}


class Session:
    def __init__(self, request: Request, extent: Extent) -> None:
        self._entries = entries_by_op(request)
        request = replace(request, backends=request.backends or [default_backend(request)])
        if request.out and request.out.exists() and not request.out.is_dir():
            raise InputError("--out must be a folder", Place(request.out))
        self._suites, self._out, self._causes = request.suites, request.out or new_folder(), Causes()
        self._searches = [BackendSearch(request, name, extent, self._causes) for name in request.backends]
        self._paths = [results_path(self._out, slug(each.label), request.shard) for each in self._searches]
        part = "-{}of{}".format(*request.shard) if request.shard else ""
        self._found_file = self._out / f"found{part}.yaml"
        for path in () if request.resume else (*self._paths, self._found_file):
            if path.exists():
                raise already_there(path)
        self._stop_at_first, self._is_stopped = extent.stop_at_first, False
        self._run_command = ["kconform", "run", str(self._found_file), *request.flags()]

    def run(self) -> int:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, self._stop)
        codes, cut_short = [], False
        for search, path in zip(self._searches, self._paths, strict=True):
            if self._is_stopped or (self._stop_at_first and self._causes.all):
                break
            try:
                search.open(path, self._entries)
                codes.append(self._search(search))
                cut_short |= "unavailable" in search.header
            except CannotGoOn as error:
                say(f"error: {error}", "red")
                cut_short = True
        self._conclude()
        return combined(codes, cut_short or not codes)

    def _stop(self, *_: object) -> None:
        self._is_stopped = True

    def _search(self, search: BackendSearch) -> int:
        def found(cause: Cause | None) -> None:
            self._write_found()
            if cause:
                terminal.found(cause)

        try:
            with Terminal(search) as terminal:
                search.run(lambda: not self._is_stopped, found)
        finally:
            search.close()
        terminal.summarise(scope := search.record.writer.scope)
        return scope.exit_code

    def _write_found(self) -> None:
        with replacing(self._found_file) as file:
            file.write(self._causes.case_file())

    def _conclude(self) -> None:
        if self._causes.all:
            self._write_found()
            backends = dict.fromkeys(cause.backend for cause in self._causes.all)
            flags = (f"--backend={self._suites.backend_argument(name)}" for name in backends)
            command = shlex.join([*self._run_command, *flags])
            say(f"{count(len(self._causes.all), 'cause')}, each with a shrunk case. Run them: {command}")
        if self._is_stopped:
            out = shlex.quote(str(self._out))
            say(f"The search was stopped. To go on, add to its command: --resume --out {out}", "yellow")
        if written := [path for path in self._paths if path.exists()]:
            report, notes = write_folder_reports(self._out, written)
            for note in notes:
                say(note, "yellow")
            if report:
                say(f"Report: {report.absolute()}")
