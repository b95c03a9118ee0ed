"""A deep examination of backends, and the one file that records it."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from kconform import __version__
from kconform.contract.case import Case
from kconform.doctor import terminal
from kconform.doctor.assumptions import Assumption, Experiments
from kconform.doctor.probing import run_probes
from kconform.doctor.statements import statements_in
from kconform.doctor.survey import Survey
from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS, NOT_VERIFIED
from kconform.results.files import replacing
from kconform.results.records import FINDINGS
from kconform.run.execution import BackendRun, default_backend
from kconform.run.request import Request
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection, ops_meant
from kconform.worker.channel import Message

CONTENTS = (
    "It holds the versions, the device's name and settings, each probe, each assumption, and the results "
    "of the cases that were judged. Messages may show paths of this machine, and what a library printed."
)
_FORMAT = 1


class Examination:
    def __init__(self, request: Request, out: Path, seconds: float) -> None:
        """`seconds` are for each backend's assumptions: half to find their cases, and half to judge them."""
        self._request, self._out, self._seconds = request, out, seconds
        self._ops = ops_meant(request.suites, request.selection.ops)
        self._backends: list[dict[str, Any]] = []

    def run(self) -> int:
        """Gives the exit code."""
        names = self._request.backends or [default_backend(self._request)]
        runs = [BackendRun(self._request, name) for name in names]
        is_complete = False
        self._save(is_complete)
        try:
            for run in runs:
                with closing(run):
                    self._examine(run)
            is_complete = True
        except KeyboardInterrupt:
            terminal.say("Stopped. The file has what was found so far.", "yellow")
        self._save(is_complete)
        terminal.say(f"\nSend this file: {self._out.absolute()}\n{CONTENTS}")
        if not is_complete or any("unavailable" in each["run"] for each in self._backends):
            return NOT_VERIFIED
        statuses = {line["status"] for each in self._backends for line in each["probes"] + each["results"]}
        return FINDINGS_MADE if statuses & FINDINGS else NO_FINDINGS

    def _examine(self, run: BackendRun) -> None:
        record: dict[str, Any] = {"run": run.header, "probes": [], "assumptions": [], "results": []}
        self._backends.append(record)
        # Until cases are judged, the device is for the probes and the survey.
        run.runner.close()
        terminal.show_start(run.backend, info := run.runner.info)
        if "unavailable" in info:
            return
        terminal.heading("What kconform needs of the device")
        for probe in run_probes(self._request, run.backend):
            record["probes"].append(probe)
            terminal.show_probe(probe)
            # A probe may take the whole machine down.
            self._save(is_complete=False)

        terminal.heading(f"Assumptions (about {self._seconds:.0f} s at most)")
        taken = self._cases(info)
        survey = Survey(self._request, run.backend)
        experiments = Experiments(survey, run.run)
        try:
            survey.run(taken, info, self._seconds / 2)
            experiments.run(self._seconds / 2)
        finally:
            record["survey"] = {"cases": len(taken), "called": survey.tried}
            record["assumptions"] = [*experiments.settled(), *self._not_met(survey, info["sources"])]
            record["results"] = list(experiments.results.values())
        terminal.show_assumptions(record["assumptions"], survey.tried, len(taken))
        terminal.show_results(record["results"], run.rerun_command)

    def _cases(self, info: Message) -> list[Case]:
        """The standard level, in the ops and dtypes that the backend declares."""
        kernels = info["kernels"]
        if not (ops := [op for op in kernels if op in self._ops or not self._ops]):
            return []
        return [
            case
            for case in load_cases(self._request.suites, Selection(ops=ops))
            if case.dtype in kernels[case.op]["dtypes"] and case.dtype not in info["refused_dtypes"]
        ]

    def _not_met(self, survey: Survey, sources: Sequence[str]) -> Iterator[Assumption]:
        met = {place for places in survey.places.values() for place in places}
        # A file does not say which op an assumption is about.
        for each in statements_in(() if self._ops else sources):
            if not any((each.file, line) in met for line in each.lines):
                yield {
                    "standing": "not met",
                    "text": each.text,
                    "stated_at": [f"{each.file}:{each.lines[0]}"],
                }

    def _save(self, is_complete: bool) -> None:
        record = {
            "kind": "doctor",
            "format": _FORMAT,
            "about": f"Written by `kconform doctor --deep`. {CONTENTS}",
            "kconform": __version__,
            "platform": platform.platform(),
            "ops": self._ops,
            "complete": is_complete,
            "backends": self._backends,
        }
        with replacing(self._out) as file:
            json.dump(record, file, indent=1)
