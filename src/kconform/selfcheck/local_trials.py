"""Trials in this process. Known kernels are our own, and a worker would take several times as long."""

from __future__ import annotations

import dataclasses
import math
from contextlib import suppress

import torch

from kconform.checks.examine import check_kernel
from kconform.checks.plan import Repeat, Site
from kconform.contract.case import Case, Tolerance
from kconform.contract.op import Op
from kconform.results.records import outcome
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.rules import ObservedOracle, OtherRules, Seen
from kconform.selfcheck.scores import EMPTY, TOO_LOOSE, TRULY_ZERO
from kconform.selfcheck.trial import Trial, trial_of
from kconform.verdict.blocks import flat
from kconform.verdict.compare import compare
from kconform.verdict.evaluation import Evaluation
from kconform.verdict.interface import CaseError
from kconform.verdict.op_functions import comparable
from kconform.verdict.oracle import LocalOracle

# Zeros this far beyond a first estimate of the limits are beyond the final ones too.
_CLEARLY_FAILED = 20.0
# Correct kernels keep no state, so only small cases call them twice.
_REPEATED_ELEMENTS = 1 << 12


class LocalTrials:
    """Cases come one after another, each with all its kernels, the plain one first."""

    def __init__(self, op: Op, other_rules: bool = True) -> None:
        self._op, self._other_rules = op, other_rules
        self._key = ""
        self._stateful: set[str] = set()

    def oracle(self, case: Case) -> LocalOracle:
        if case.inputs_key != self._key:
            self._key, self._oracle = case.inputs_key, LocalOracle(self._op, case)
            self._rules = OtherRules(self._oracle)
        return self._oracle

    def run(self, known: KnownKernel, case: Case, others_only: bool = False) -> Trial:
        """With `others_only`, the suite's own verdict is not wanted, and may be skipped."""
        oracle = self.oracle(case)
        observed = ObservedOracle(oracle, self._rules, stop=others_only and known.name not in self._stateful)
        if others_only:
            case = dataclasses.replace(case, tolerance=Tolerance(math.inf, 0.0))
        known.reset()
        result = outcome("not_run")
        repeat: Repeat = "after a pass" if known.faulty or oracle.footprint <= _REPEATED_ELEMENTS else "never"
        with suppress(Seen):
            site = Site(no_fallback=known.check == "fallback")
            result = check_kernel(
                known.kernel,
                observed if self._other_rules else oracle,
                case,
                site,
                figures=False,
                repeat=repeat,
            )
        if result["check"] == "repeat":
            self._stateful.add(known.name)
        return trial_of(result, observed.failing, known.check)


def why_zeros_pass(oracle: LocalOracle, tolerance: Tolerance | None, copies: int = 1) -> str | None:
    op = oracle.inputs.op
    try:
        signatures = oracle.truth.signatures
    except CaseError:
        return None
    zeros = {name: torch.zeros(each.shape, dtype=each.dtype) for name, each in signatures.items()}
    if not any(each.numel() for each in zeros.values()):
        return EMPTY
    if not op.own_judge:
        compared = comparable(op, zeros, oracle.arguments())
        if all(torch.equal(each.double(), oracle.expected[name].double()) for name, each in compared.items()):
            return TRULY_ZERO
        if not tolerance and any(
            compare(flat(got), flat(oracle.expected[name]), oracle.limits(name, 1)).ratio > _CLEARLY_FAILED
            for name, got in compared.items()
        ):
            return None
    if draws := max(op.own_judge.draws - 1, 0) if op.own_judge else 0:
        zeros = {name: torch.cat([each] * copies) if copies > 1 else each for name, each in zeros.items()}
    if oracle.assess(zeros, [zeros] * draws, tolerance, figures=False).failed:
        return None
    # What a judge decides is not among the expected values, such as the id of an only key.
    if op.own_judge and not any(
        each.any() for each in Evaluation(op, oracle.arguments(), ()).outputs.values()
    ):
        return TRULY_ZERO
    return TOO_LOOSE
