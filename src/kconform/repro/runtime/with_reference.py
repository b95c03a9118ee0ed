"""Judging an op that has functions of its own: `comparable`, `judged`, `judge` or `choice`."""

from __future__ import annotations

from kconform.contract.case import Case
from kconform.repro.runtime.literals import decoded
from kconform.repro.runtime.recorded_oracle import RecordedAnswers, Recording
from kconform.suite.discovery import Suites
from kconform.verdict.oracle import LocalOracle


class OracleWithReference(RecordedAnswers, LocalOracle):
    """The reference itself runs only for what follows from a kernel's choice, which nobody could record."""

    def __init__(self, suites: Suites, recording: Recording) -> None:
        case = Case.from_wire(recording["case"])
        RecordedAnswers.__init__(self, recording)
        LocalOracle.__init__(self, suites.op(case.op), case)
        self.inputs.arguments = decoded(recording["inputs"]["arguments"])
