"""A run's results files: opening them, writing as results come, and the exit code. One process does this."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from kconform.contract.case import Case
from kconform.errors import InputError, Place
from kconform.exit_codes import combined
from kconform.results.records import Result, Run, outcome
from kconform.results.store import read_results, selection_hash
from kconform.results.writer import ResultsWriter, already_there, finished_ids, results_path
from kconform.run.execution import BackendRun, result_line
from kconform.run.request import Request
from kconform.suite.discovery import Suites
from kconform.suite.retirement import retired_marks
from kconform.text import slug


class CannotGoOn(Exception):
    """The run stops with nothing more verified."""


class Recorder:
    def __init__(
        self,
        request: Request,
        runs: Mapping[str, BackendRun],
        cases: Sequence[Case],
        selected: Sequence[Case],
    ) -> None:
        """`selected` are the cases of all shards, and `cases` those of this one."""
        self._request, self._runs, self._selected = request, runs, selected
        self._cases = {case.id: case for case in cases}
        self._planned: dict[str, list[str]] = {name: [] for name in runs}
        self.out = request.out
        self.writers: dict[str, ResultsWriter] = {}
        self.notes: list[str] = []
        if self.out and self.out.exists() and not self.out.is_dir():
            raise InputError("--out must be a folder", Place(self.out))
        for backend in runs if self.out and not request.resume else ():
            if self._path(backend).exists():
                raise already_there(self._path(backend))
        self.done = {name: finished_ids(self._path(name)) for name in runs} if request.resume else {}
        """For each backend, the ids that an earlier part of this run has finished."""

    def plan(self, collected: Iterable[tuple[str, str]]) -> int:
        """Takes the id and backend of each case to come, starts the backends, and gives the count."""
        for case_id, backend in collected:
            if backend in self._planned and case_id in self._cases:
                self._planned[backend].append(case_id)
        for run in self._runs.values():
            if trouble := run.trouble_on_other_devices():
                raise CannotGoOn(trouble)
        return sum(map(len, self._planned.values()))

    def header(self, backend: str) -> Run | None:
        """The first line of the backend's file, or None if it has no cases."""
        if not (ids := {*self._planned[backend], *self.done.get(backend, ())}):
            return None
        run = self._runs[backend]
        # Read now, so that an inherited backend's bad file stops the run before it writes anything.
        _ = run.entries
        header = run.header | {"planned": len(ids), "selection_hash": selection_hash(ids)}
        if self._request.shard:
            header["whole_selection_hash"] = selection_hash(
                [*(case.id for case in self._selected), *self._request.filters]
            )
        ops = sorted({case.op for case in self._selected})
        if self._request.selection.level == "standard":
            header["retired"] = {op: "".join(sorted(marks)) for op in ops if (marks := retired_marks(op))}
        return header | facts_of_ops(self._request.suites, ops)

    def open(self, header: Run) -> None:
        backend = header["backend"]
        self.writers[backend] = ResultsWriter(self._path(backend), header, self._request.resume)

    def write(self, result: Result) -> None:
        writer = self.writers[result["backend"]]
        try:
            writer.write(result)
        except OSError as error:
            cause = f"{writer.path}: {error.strerror}; make room, then finish the run with --resume"
            raise CannotGoOn(cause) from None

    def finish(self) -> int:
        """Marks what has not run, closes the files, and gives the exit code."""
        stopped = outcome("not_run", "the run was stopped before this case finished")
        left = [
            (backend, case_id)
            for backend, writer in self.writers.items()
            for case_id in self._planned[backend]
            if case_id not in writer.written
        ]
        for backend, case_id in left:
            self.write(result_line(backend, self._cases[case_id], stopped))
        if left:
            out = shlex.quote(str(self.out))
            self.notes.append(f"The run was stopped. To finish it, add to its command: --resume --out {out}")
        for backend, writer in self.writers.items():
            writer.close()
            self.notes += self._stale_entries(self._runs[backend], writer)
        unopened = any(ids and backend not in self.writers for backend, ids in self._planned.items())
        unavailable = any("unavailable" in self._runs[backend].header for backend in self.writers)
        return combined((writer.scope.exit_code for writer in self.writers.values()), unopened or unavailable)

    def _stale_entries(self, run: BackendRun, writer: ResultsWriter) -> list[str]:
        """Only a run of a whole level can tell that an entry is of no use."""
        selection = self._request.selection
        own_files = [path for path in selection.paths if not self._request.suites.holds(path)]
        narrowed = (
            own_files or selection.ids or selection.tags or self._request.shard or selection.level == "smoke"
        )
        if narrowed or self._request.profile or len(writer.written) < len(self._cases):
            return []
        all_ops = not (selection.paths or selection.ops)
        return run.known_failures.stale(run.header, self._cases, read_results(writer.path), all_ops)

    def _path(self, backend: str) -> Path:
        if self.out is None:
            self.out = new_folder()
        return results_path(self.out, slug(self._runs[backend].label), self._request.shard)


def facts_of_ops(suites: Suites, ops: Collection[str]) -> Run:
    """The keys of a run's first line that describe its ops."""
    families = {op: suites.op(op).family for op in sorted(ops)}
    facts: Run = {"families": {op: family for op, family in families.items() if family}}
    if replaced := {op: str(path) for op, path in suites.replaced_references().items() if op in ops}:
        facts["replaced_references"] = replaced
    return facts


def new_folder() -> Path:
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
