"""Holding one tensor against its expected values and limits. Every element counts."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from kconform.verdict.blocks import Array, distance, finite, for_blocks, magnitude
from kconform.verdict.spread import SIGMAS, Spread, own_rounding

if TYPE_CHECKING:
    from kconform.contract.case import Tolerance

_RMS_BASE = 1.5
_RMS_SAMPLING = 6.0
_RMS_SCATTERS = 5.0


@dataclass(frozen=True)
class Limits:
    """How far each element may be off: by noise, by an explicit tolerance, or (neither) not at all."""

    dtype: torch.dtype | None = None
    spread: Spread | None = None
    tolerance: Tolerance | None = None
    width: int = 1
    """Of the tensor's rows."""
    judged_share: float = 1.0
    """The rest of the elements are masked: zeros that must not dilute the RMS error."""

    def of(self, size: Array, rows: slice) -> Array:
        """The limits of some whole rows of the flat tensor, whose expected values have that absolute size."""
        if self.tolerance:
            return size * self.tolerance.rtol + self.tolerance.atol
        if self.dtype is None:
            return np.zeros_like(size)
        return self.spread.of(rows) if self.spread else own_rounding(finite(size), self.width, self.dtype)

    def rms(self, count: float) -> float:
        """The most that the RMS error may be, in sigma. It catches a small error that is everywhere."""
        if self.tolerance or self.dtype is None:
            return math.inf
        scatter = self.spread.rms_scatter if self.spread else 0.0
        return _RMS_BASE + _RMS_SAMPLING / math.sqrt(count) + _RMS_SCATTERS * scatter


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


def excess(got: Array, expected: Array, limit: Array) -> Array:
    """Each element's error over its limit. NaN and infinities must agree by position."""
    with np.errstate(all="ignore"):
        ratios = distance(got, expected)
        ratios /= limit
        if not math.isfinite(ratios.max()):
            same = (got == expected) | (np.isnan(got) & np.isnan(expected))
            ratios[~np.isfinite(ratios)] = np.inf
            ratios[same] = 0
    return ratios


def compare(got: Array, expected: Array, limits: Limits, give_up: float = math.inf) -> Comparison:
    """May stop early, and understate the error, once an element is over `give_up` times its limit."""
    if not expected.size:
        return Comparison()
    stop = threading.Event()

    def measure(rows: slice) -> tuple[float, float, float]:
        size = magnitude(expected[rows])
        limit = limits.of(size, rows)
        ratios = excess(got[rows], expected[rows], limit)
        if (worst := float(ratios.max())) > give_up:
            stop.set()
        zero_squares = float(np.square(size / limit.clip(1e-38)).sum()) if (size <= limit).all() else math.nan
        return worst, float(np.einsum("i,i", ratios, ratios)), zero_squares

    worsts, squares, zero_squares = zip(*for_blocks(measure, expected.size, limits.width, stop), strict=True)
    judged = expected.size * limits.judged_share
    rms, zero_rms = (SIGMAS * math.sqrt(sum(each) / judged) for each in (squares, zero_squares))
    rms_limit = limits.rms(judged)
    return Comparison(max(worsts), rms, rms_limit, zero_rms <= rms_limit)
