"""Where a specimen meets a case."""

from __future__ import annotations

import dataclasses
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import torch

from kconform.checks.examine import check_kernel
from kconform.contract.case import Case, Tolerance
from kconform.contract.op import Op
from kconform.results.records import Outcome, outcome
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.rules import RULES, SUITE, OtherRules
from kconform.selfcheck.scores import EMPTY, TOO_LOOSE, TRULY_ZERO
from kconform.verdict.blocks import flat
from kconform.verdict.compare import compare
from kconform.verdict.evaluation import Tensors, restated
from kconform.verdict.judge import judge, limits_at
from kconform.verdict.problem import CaseError, Problem

# Zeros this far beyond a first estimate of the limits are beyond the final ones too.
_CLEARLY_FAILED = 20.0
# Correct kernels keep no state, so only small cases call them twice.
_REPEATED_ELEMENTS = 1 << 12


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    failing: frozenset[str] = frozenset()
    """The rules under which the specimen failed on its numbers. Raising is not among them."""


class Bench(Protocol):
    """Runs one op's specimens. Cases come one after another, each with all its specimens, plain first."""

    def run(self, specimen: KnownKernel, case: Case, rivals_only: bool = False) -> Trial:
        """With `rivals_only`, the suite's own verdict is not wanted, and may be skipped."""

    def why_zeros_pass(self, case: Case) -> str | None: ...

    def close(self) -> None: ...


def trial_of(result: Outcome, rivals: set[str]) -> Trial:
    """Only the tolerance differs between the rules, so all are credited with the checks that need none."""
    if result["status"] != "failed" or result["check"] in ("raised", "signature"):
        return Trial(result, frozenset(rivals))
    _, _, second = result["message"].partition("a second one failed ")
    if second.startswith(("raised", "signature")):
        return Trial(result, frozenset(rivals))
    if result["check"] in ("intact", "bounds") or second.startswith(("intact", "bounds")):
        return Trial(result, frozenset(RULES))
    return Trial(result, frozenset({SUITE, *rivals}))


class _Seen(Exception):
    """Ends a trial whose first call has told all that is wanted."""


class LocalBench:
    """For ops that run within this process."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._key = ""
        self._problem: Problem
        self._rivals: OtherRules
        self._stateful: set[str] = set()

    def _meet(self, case: Case) -> Problem:
        if (key := case.problem_key) != self._key:
            self._key, self._problem = key, Problem(self._op, case)
            self._rivals = OtherRules(self._problem)
        return self._problem

    def run(self, specimen: KnownKernel, case: Case, rivals_only: bool = False) -> Trial:
        problem = self._meet(case)
        failing: set[str] = set()

        def observe(results: Tensors) -> None:
            failing.update(self._rivals.failing(results))
            if rivals_only and specimen.name not in self._stateful:
                raise _Seen

        if rivals_only:
            case = dataclasses.replace(case, tolerance=Tolerance(math.inf, 0.0))
        specimen.reset()
        result = outcome("not_run")
        with suppress(_Seen):
            repeat = specimen.faulty or problem.footprint <= _REPEATED_ELEMENTS
            result = check_kernel(
                specimen.kernel, problem, case, figures=False, repeat=repeat, observe=observe
            )
        if result["check"] == "repeat":
            self._stateful.add(specimen.name)
        return trial_of(result, failing)

    def why_zeros_pass(self, case: Case) -> str | None:
        problem = self._meet(case)
        try:
            signatures = problem.truth.signatures
        except CaseError:
            return None
        zeros = {name: torch.zeros(each.shape, dtype=each.dtype) for name, each in signatures.items()}
        compared = restated(problem.op, zeros, problem.arguments)
        expected = {name: problem.truth.expected[name] for name in compared}
        if not any(each.numel() for each in expected.values()):
            return EMPTY
        if all(torch.equal(compared[name].double(), each.double()) for name, each in expected.items()):
            return TRULY_ZERO
        if not case.tolerance and any(
            compare(flat(got), flat(expected[name]), limits_at(problem, name, 1)).ratio > _CLEARLY_FAILED
            for name, got in compared.items()
        ):
            return None
        if all(judge(problem, name, got, case.tolerance).passed for name, got in compared.items()):
            return TOO_LOOSE
        return None

    def close(self) -> None:
        self._key = ""
