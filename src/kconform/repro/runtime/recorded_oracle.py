"""The oracle of a reproducer: it answers from the recording, and judges where no backend code runs."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch

from kconform.repro.runtime.literals import decoded, encoded
from kconform.suite.discovery import Suites
from kconform.verdict.assessment import assess
from kconform.verdict.compare import FINAL, Limits, Spread
from kconform.verdict.interface import Assessment, CaseError, Expectation, Signature, Tensors
from kconform.worker.lifetime import die_with_parent

Recording = dict[str, Any]
"""What `recording.record` gave for one process."""


class RecordedAnswers:
    def __init__(self, recording: Recording) -> None:
        self._expected: Tensors = decoded(recording["expected"])
        self._limits = decoded(recording["limits"])
        self._footprint: int = recording["footprint"]

    @property
    def expected(self) -> Tensors:
        return self._expected

    @property
    def footprint(self) -> int:
        return self._footprint

    def limits(self, name: str, stage: int = FINAL) -> Limits:
        """Only the final ones are recorded."""
        fields = dict(self._limits[name])
        spread = fields.pop("spread")
        return Limits(**fields, spread=spread and Spread(**spread))


class RecordedOracle:
    """Make it before the backend is imported: a library may patch torch."""

    def __init__(self, suites: Suites, recording: Recording) -> None:
        self._judge, theirs = multiprocessing.Pipe()
        # Before any work of torch's, whose threads a fork would lose.
        context = multiprocessing.get_context("fork")
        context.Process(target=_judge, args=(theirs, suites, recording), daemon=True).start()
        theirs.close()
        self._inputs = decoded(recording["inputs"])

    def arguments(self, other: object = None) -> dict[str, Any]:
        return dict(self._inputs["other_arguments" if other else "arguments"])

    def expectation(self) -> Expectation:
        fields = self._inputs["expectation"]
        signatures = {name: Signature(**each) for name, each in fields["signatures"].items()}
        return Expectation(**fields | {"signatures": signatures})

    def judged(self) -> Tensors:
        return dict(self._inputs["judged"])

    def assess(
        self,
        results: Mapping[str, torch.Tensor | None],
        draws: Sequence[Tensors] = (),
        tolerance: object = None,
        figures: bool = True,
    ) -> Assessment:
        try:
            self._judge.send((encoded([results, draws]), tolerance, figures))
            assessment: Assessment = self._judge.recv()
        except (EOFError, OSError):
            raise CaseError("outside the kernel, the process that judges the results died") from None
        return assessment


def _judge(caller: Connection, suites: Suites, recording: Recording) -> None:
    die_with_parent()
    # Ctrl-C in a debugger is meant for the kernel's process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        returned, tolerance, figures = caller.recv()
        results, draws = decoded(returned)
        if recording["needs_reference"]:
            # Carried only where it is needed.
            from kconform.repro.runtime.with_reference import assessor

            caller.send(assessor(suites, recording)(results, draws, tolerance, figures))
        else:
            caller.send(assess(RecordedAnswers(recording), results, tolerance, figures))
