"""The usual tolerances, applied to the same numbers as the suite's own limits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import torch

from kconform.contract.case import Case, Tolerance
from kconform.contract.op import Arguments
from kconform.verdict.blocks import flat
from kconform.verdict.compare import Limits, compare
from kconform.verdict.interface import Assessment, Expectation, Tensors
from kconform.verdict.op_functions import comparable, objections
from kconform.verdict.oracle import CaseOracle, LocalOracle

SUITE = "kconform"
_DEFAULTS, _TWICE_PLAIN = "assert_close", "FlashAttention"
_FIXED = {"0.01": 0.01, "0.1": 0.1}
RULES = (SUITE, _DEFAULTS, *_FIXED, _TWICE_PLAIN)

# torch.testing.assert_close's (atol, rtol).
_DEFAULT_TOLERANCES = {
    torch.float16: (1e-5, 1e-3),
    torch.bfloat16: (1e-5, 1.6e-2),
    torch.float32: (1e-5, 1.3e-6),
    torch.float64: (1e-7, 1e-7),
}


class OtherRules:
    """Judges calls on one case by every rule but the suite's."""

    def __init__(self, oracle: LocalOracle) -> None:
        self._oracle = oracle
        self._plain_errors: dict[str, float] = {}

    def failing(self, results: Tensors) -> set[str]:
        """The rules that these results break. The first results shown are taken as plain torch's."""
        failing: set[str] = set()
        oracle = self._oracle.following(results)
        for name, got in comparable(oracle.inputs.op, results, oracle.arguments()).items():
            expected, dtype = oracle.expected[name], oracle.limits(name, 0).dtype
            if dtype is None:
                failing.update(RULES[1:] if compare(flat(got), flat(expected), Limits()).worst else ())
                continue
            if not expected.numel():
                continue
            error = (got.to(torch.promote_types(expected.dtype, torch.float32)) - expected).abs_()
            if not math.isfinite(largest := float(error.max())):
                same = (got == expected) | (got.isnan() & expected.isnan())
                error = error.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)
                largest = float(error.max())
            plain_error = self._plain_errors.setdefault(name, largest)
            if largest > 2 * plain_error or math.isinf(largest):
                failing.add(_TWICE_PLAIN)
            tolerances = {rule: (bound, bound) for rule, bound in _FIXED.items()}
            tolerances[_DEFAULTS] = _DEFAULT_TOLERANCES[dtype]
            for rule, (atol, rtol) in tolerances.items():
                if largest > atol and not float(error.sub(expected.abs(), alpha=rtol).max()) <= atol:
                    failing.add(rule)
        return failing


class Seen(Exception):
    """Ends a trial whose first call has told all that is wanted."""


class ObservedOracle:
    """Shows each call's results to the other rules too."""

    def __init__(self, oracle: CaseOracle, rules: OtherRules, stop: bool = False) -> None:
        self._oracle, self._rules, self._stop = oracle, rules, stop
        self.inputs = oracle.inputs
        self.failing: set[str] = set()

    def allowing(self, reduced: tuple[str, ...]) -> ObservedOracle:
        observed = ObservedOracle(self._oracle.allowing(reduced), self._rules, self._stop)
        observed.failing = self.failing
        return observed

    def arguments(self, other: Case | None = None) -> Arguments:
        return self._oracle.arguments(other)

    def expectation(self) -> Expectation:
        return self._oracle.expectation()

    def judged(self) -> Tensors:
        return self._oracle.judged()

    def assess(
        self,
        results: Mapping[str, torch.Tensor | None],
        draws: Sequence[Tensors] = (),
        tolerance: Tolerance | None = None,
        figures: bool = True,
    ) -> Assessment:
        op, arrived = self.inputs.op, {name: each for name, each in results.items() if each is not None}
        # An op's own judge has no tolerance, so every rule gets its verdict.
        if op.own_judge and objections(op, self.arguments(), [arrived, *draws]):
            self.failing.update(RULES[1:])
        else:
            self.failing.update(self._rules.failing(arrived))
        if self._stop:
            raise Seen
        return self._oracle.assess(results, draws, tolerance, figures)
