"""Holding one tensor against its expected values and limits. Every element counts.

Reproducers carry this judge, and they need only torch: so it uses no numpy.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from kconform.verdict.blocks import distance, for_blocks, magnitude

if TYPE_CHECKING:
    from kconform.contract.case import Tolerance

SIGMAS = 8.0
"""How many sigma an element may be off."""
FINAL = 4
"""The last stage of the limits. Stage 0 has no noisy run, and each later one has more."""
_RMS_BASE = 1.5
_RMS_SAMPLING = 6.0
_RMS_SCATTERS = 5.0


@dataclass(frozen=True)
class Spread:
    """What the noisy runs of one stage allow."""

    limit: Tensor
    """Flat. bfloat16 is fine enough for a limit, and halves what the cache holds."""
    rms_scatter: float = 0.0
    """How much the noisy runs' own RMS errors differ, in sigma: large if one error moves all elements."""
    unmodelled: Sequence[str] = ()
    """The ATen ops in the reference for which the noise model has no rule."""
    like_share: float = 0.0
    """The share of the elements that one rounding moves together, since their true values are equal."""


@dataclass(frozen=True)
class Limits:
    """How far each element may be off: by noise, by a formula on its size, or (neither) not at all."""

    dtype: torch.dtype | None = None
    spread: Spread | None = None
    formula: Callable[[Tensor], Tensor] = torch.zeros_like
    checks_rms: bool = False
    width: int = 1
    """Of the tensor's rows."""
    judged_share: float = 1.0
    """The rest of the elements are masked: zeros that must not dilute the RMS error."""

    @classmethod
    def within(cls, tolerance: Tolerance, dtype: torch.dtype) -> Limits:
        return cls(dtype, formula=lambda size: size * tolerance.rtol + tolerance.atol)

    def of(self, size: Tensor, rows: slice) -> Tensor:
        """The limits of some whole rows of the flat tensor, whose expected values have that absolute size."""
        return self.spread.limit[rows].float() if self.spread else self.formula(size)

    def rms(self, count: float) -> float:
        """The most that the RMS error may be, in sigma. It catches a small error that is everywhere."""
        if not self.checks_rms:
            return math.inf
        scatter, like_share = (self.spread.rms_scatter, self.spread.like_share) if self.spread else (0, 0)
        usual = _RMS_BASE + _RMS_SAMPLING / math.sqrt(count) + _RMS_SCATTERS * scatter
        return max(usual, 1 + _RMS_SAMPLING * like_share)


@dataclass(frozen=True)
class Comparison:
    worst: float = 0.0
    """The largest error over its limit."""
    rms: float = 0.0
    """The RMS error, in sigma."""
    rms_limit: float = math.inf
    zero_passes: bool = True
    """Whether zeros would pass."""

    @property
    def ratio(self) -> float:
        return max(self.worst, self.rms / self.rms_limit) if math.isfinite(self.rms) else self.worst


def excess(got: Tensor, expected: Tensor, limit: Tensor | float) -> Tensor:
    """Each element's error over its limit. NaN and infinities must agree by position."""
    ratios = distance(got, expected).div_(limit)
    if not math.isfinite(ratios.max()):
        same = (got == expected) | (got.isnan() & expected.isnan())
        ratios.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)
    return ratios


def compare(got: Tensor, expected: Tensor, limits: Limits, give_up: float = math.inf) -> Comparison:
    """Of flat tensors. May stop early, and understate the error, once a ratio is over `give_up`."""
    if not len(expected):
        return Comparison()
    stop = threading.Event()

    def measure(rows: slice) -> tuple[float, float, float]:
        size = magnitude(wanted := expected[rows])
        limit = limits.of(size, rows)
        ratios = excess(got[rows], wanted, limit)
        if (worst := float(ratios.max())) > give_up:
            stop.set()
        is_within = float((size - limit).max()) <= 0
        zero_squares = float((size / limit.clamp_min(1e-38)).square_().sum()) if is_within else math.nan
        return worst, float(ratios @ ratios), zero_squares

    worsts, squares, zero_squares = zip(*for_blocks(measure, len(expected), limits.width, stop), strict=True)
    judged = len(expected) * limits.judged_share
    rms, zero_rms = (SIGMAS * math.sqrt(sum(each) / judged) for each in (squares, zero_squares))
    rms_limit = limits.rms(judged)
    return Comparison(max(worsts), rms, rms_limit, zero_rms <= rms_limit)
