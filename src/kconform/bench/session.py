"""A whole run of `kconform bench`: its cases, its files, what it prints, and its exit code."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from kconform.bench.rounds import BenchRun, time_batch
from kconform.bench.selection import cases_to_time
from kconform.bench.terminal import Terminal, say
from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.exit_codes import NOT_VERIFIED
from kconform.progress import Progress
from kconform.reports import write_folder_reports
from kconform.run.execution import default_backend
from kconform.run.recorder import CannotGoOn, Recorder
from kconform.run.request import Request
from kconform.suite.shards import shard_of
from kconform.text import count

# Results are written when their batch has had its last round, so this is what a kill can lose.
_BATCH = 24


def run_bench(request: Request, rounds: int, is_level_given: bool, is_wanted: Callable[[Case], bool]) -> int:
    selection, selected = cases_to_time(request.suites, request.selection)
    may_shrink = not (is_level_given or request.selection.paths or selection.ids or selection.tags)
    backends = request.backends or [default_backend(request)]
    model_sized = bool(selection.paths and not request.selection.paths)
    request = replace(request, selection=selection, backends=backends, model_sized=model_sized)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal = Terminal(request.require_all)
    with ExitStack() as stack:
        try:
            runs = {name: stack.enter_context(closing(BenchRun(request, name))) for name in request.backends}
            if may_shrink and any(run.runner.info.get("device") == "cpu" for run in runs.values()):
                request = replace(request, selection=replace(selection, level="smoke"))
                is_standard = request.suites.is_standard
                selected = [
                    c for c in selected if c.level == "smoke" or not (c.place and is_standard(c.place.file))
                ]
                for run in runs.values():
                    run.request = request
                say("On a CPU, the level is smoke. For larger cases, give --level standard.")
            cases = shard_of(request.suites, selected, *request.shard) if request.shard else selected
            if not cases:
                say("This shard has no cases.", "yellow")
                return NOT_VERIFIED
            if not (cases := list(filter(is_wanted, cases))):
                raise InputError("no case matches -k")
            recorder = Recorder(request, runs, cases, selected)
            with suppress(KeyboardInterrupt):
                _time(recorder, list(runs.values()), cases, rounds, terminal)
            code = recorder.finish() if recorder.writers else NOT_VERIFIED
        except (CannotGoOn, KeyboardInterrupt) as error:
            say(f"error: {str(error) or 'interrupted'}", "red")
            return NOT_VERIFIED
    if recorder.out and (paths := [each.path for each in recorder.writers.values()]):
        terminal.summarise([(runs[name].header, writer) for name, writer in recorder.writers.items()])
        report, notes = write_folder_reports(recorder.out, paths)
        for note in (*recorder.notes, *notes):
            say(note, "yellow")
        if report:
            say(f"Report: {report.absolute()}")
    return code


def _time(
    recorder: Recorder, runs: list[BenchRun], cases: Sequence[Case], rounds: int, terminal: Terminal
) -> None:
    planned = [
        (case, [run for run in runs if case.id not in recorder.done.get(run.backend, ())]) for case in cases
    ]
    planned = [(case, due) for case, due in planned if due]
    total = recorder.plan((case.id, run.backend) for case, due in planned for run in due)
    for run in runs:
        run.plan([case for case, due in planned if run in due])
        if header := recorder.header(run.backend):
            if runs[1:] and run is runs[0]:
                header["bench_baseline"] = True
            recorder.open(header | {"bench": {"rounds": rounds}})
            if "unavailable" not in header:
                where = f"{header['device']}, {header['device_name']}"
                say(f"backend {run.backend}: {count(header['planned'], 'case')} on {where}")
    batches = -(-len(planned) // _BATCH)
    done = 0.0

    def advance(cases: float) -> None:
        nonlocal done
        done += cases

    def status() -> tuple[float, str]:
        return done / max(1, total), f"{int(done):,} of {count(total, 'case')}"

    with Progress(status, sys.stdout):
        for number in range(batches):
            batch = planned[number * len(planned) // batches : (number + 1) * len(planned) // batches]
            for result in time_batch(batch, rounds, advance):
                recorder.write(result)
                terminal.note(result)
