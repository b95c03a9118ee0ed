"""Making saved calls again on a backend, without the model."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import click

from kconform.capture import saved
from kconform.capture.call_run import CallRun
from kconform.capture.judging.result_lines import result_line
from kconform.capture.options import is_selected
from kconform.errors import InputError, Place
from kconform.exit_codes import NOT_VERIFIED, combined
from kconform.progress import Progress
from kconform.reports import write_folder_reports
from kconform.reports.watched import Watched
from kconform.results.records import outcome
from kconform.results.scope import is_finding
from kconform.results.store import selection_hash
from kconform.results.writer import ResultsWriter, already_there, results_path
from kconform.run.execution import default_backend
from kconform.run.recorder import new_folder
from kconform.run.request import Request
from kconform.text import clean, count, slug


@dataclass
class Replay:
    request: Request
    folder: Path
    stops_at_a_finding: bool = False

    def run(self) -> int:
        """Gives the exit code."""
        request, calls = self.request, self._selected()
        request = replace(request, backends=request.backends or [default_backend(request)])
        runs = [CallRun(request, name) for name in request.backends]
        out = request.out or new_folder()
        paths = [results_path(out, slug(run.label), request.shard) for run in runs]
        for path in paths if not request.resume else ():
            if path.exists():
                raise already_there(path)
        for run, path in zip(runs, paths, strict=True):
            with closing(run):
                self._write(run, calls, path)
        notes = write_folder_reports(out, paths)[1]
        codes = []
        for run, path in zip(runs, paths, strict=True):
            watched = Watched([path])
            watched.notes += notes
            click.echo(clean(f"{run.label}, on {run.header['device'] or 'no device'}:"))
            watched.show()
            codes.append(watched.exit_code)
        return NOT_VERIFIED if any("unavailable" in run.header for run in runs) else combined(codes, False)

    def _write(self, run: CallRun, calls: Sequence[Path], path: Path) -> None:
        header = run.header | {
            "planned": len(calls),
            "selection_hash": selection_hash(each.stem for each in calls),
        }
        header["rerun"] = [*run.rerun_command, "--cases", str(self.folder)]
        header["watch"] = {"replayed": str(self.folder)}

        def status() -> tuple[float, str]:
            done = len(writer.written)
            findings = count(writer.scope.findings, "finding")
            return done / len(calls), f"{done:,}/{len(calls):,} calls, {findings}"

        with (
            closing(ResultsWriter(path, header, self.request.resume)) as writer,
            Progress(status, sys.stdout),
        ):
            is_stopped = False
            for file in (each for each in calls if each.stem not in writer.written):
                if is_stopped:
                    stopped = outcome("not_run", "the replay was stopped before this call")
                    writer.write(result_line(run.backend, file.stem, saved.load(file, False)[0], stopped))
                    continue
                writer.write(result := run.result(file))
                is_stopped = self.stops_at_a_finding and is_finding(result, self.request.require_all)

    def _selected(self) -> list[Path]:
        """In the order in which the model made them."""
        selection, found = self.request.selection, []
        if not (files := saved.saved_files(self.folder)):
            raise InputError("holds no saved calls: give the --out folder of a watch", Place(self.folder))
        for path in files:
            call, status = saved.load(path, with_values=False)
            if (
                is_selected(selection.ops, call.function, call.op)
                and (not selection.tags or status in selection.tags)
                and (not selection.ids or any(fnmatchcase(path.stem, each) for each in selection.ids))
            ):
                found.append((call.context.get("time", 0), path))
        part, parts = self.request.shard or (1, 1)
        if not (chosen := [path for _, path in sorted(found)][part - 1 :: parts]):
            raise InputError("no saved call matches the selection", Place(self.folder))
        return chosen
