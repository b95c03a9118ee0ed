"""The usual tolerances, applied to the same numbers as the suite's own limits."""

from __future__ import annotations

import math

import torch

from kconform.verdict.evaluation import Tensors
from kconform.verdict.problem import Problem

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

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._plain_errors: dict[str, float] = {}

    def failing(self, results: Tensors) -> set[str]:
        """The rules that these results break. The first results shown are taken as plain torch's."""
        failing: set[str] = set()
        for name, got in results.items():
            expected = self._problem.truth.expected[name]
            if not expected.numel():
                continue
            error = (got.to(torch.promote_types(expected.dtype, torch.float32)) - expected).abs_()
            if not math.isfinite(largest := float(error.max())):
                same = (got == expected) | (got.isnan() & expected.isnan())
                error = error.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)
                largest = float(error.max())
            plain_error = self._plain_errors.setdefault(name, largest)
            if self._problem.is_exact(name):
                failing.update(RULES[1:] if largest else ())
                continue
            if largest > 2 * plain_error or math.isinf(largest):
                failing.add(_TWICE_PLAIN)
            tolerances = {rule: (bound, bound) for rule, bound in _FIXED.items()}
            tolerances[_DEFAULTS] = _DEFAULT_TOLERANCES[self._problem.dtype_of(name)]
            for rule, (atol, rtol) in tolerances.items():
                if largest > atol and not float(error.sub(expected.abs(), alpha=rtol).max()) <= atol:
                    failing.add(rule)
        return failing
