"""Judging an op that has functions of its own: `comparable`, `judged`, `judge` or `choice`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kconform.contract.case import Case
from kconform.repro.runtime.literals import decoded
from kconform.repro.runtime.recorded_oracle import RecordedAnswers, Recording
from kconform.suite.discovery import Suites
from kconform.verdict.interface import Assessment
from kconform.verdict.op_functions import assess_call


def assessor(suites: Suites, recording: Recording) -> Callable[..., Assessment]:
    case = Case.from_wire(recording["case"])
    op, arguments = suites.op(case.op), decoded(recording["inputs"]["arguments"])
    reduced = tuple(recording["reduced"])
    if op.read_choice is None:
        return partial(assess_call, op, arguments, lambda _: RecordedAnswers(recording), reduced=reduced)
    # Nobody could record what follows from a kernel's choice, so here the reference itself runs.
    from kconform.verdict.oracle import LocalOracle

    return LocalOracle(op, case).allowing(reduced).assess
