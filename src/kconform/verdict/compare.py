"""Holding one tensor against its expected values and limits. Every element counts."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch

from kconform.suite.case import Tolerance
from kconform.verdict.noise import PRECISIONS
from kconform.verdict.spread import SIGMAS, Spread

Array = npt.NDArray[np.float64]

# Small enough for the temporaries to stay in the processor's cache.
_CHUNK = 1 << 14
_RMS_BASE = 1.5
_RMS_SAMPLING = 6.0
_RMS_SCATTERS = 5.0


@dataclass(frozen=True)
class Limits:
    """How far each element may be off: by noise, by an explicit tolerance, or (neither) not at all."""

    dtype: torch.dtype | None = None
    spread: Spread | None = None
    tolerance: Tolerance | None = None

    def of(self, size: Array, part: slice) -> Array:
        """The limits of the flat elements `part`, whose expected values have that absolute size."""
        if self.tolerance:
            return size * self.tolerance.rtol + self.tolerance.atol
        if self.dtype is None:
            return np.zeros_like(size)
        precision = PRECISIONS[self.dtype]
        limit = size * (precision.unit * SIGMAS / 3**0.5)
        limit += precision.step * SIGMAS / 3**0.5
        if self.spread:
            noise = np.multiply(self.spread.sigma.numpy().reshape(-1)[part], SIGMAS, dtype=np.float64)
            limit *= limit
            limit += np.square(noise, out=noise)
            np.sqrt(limit, out=limit)
        return limit

    def rms(self, count: int) -> float:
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
    """Whether zeros would be within every element's limit."""

    @property
    def ratio(self) -> float:
        return max(self.worst, self.rms / self.rms_limit) if math.isfinite(self.rms) else self.worst


def flat(tensor: torch.Tensor) -> npt.NDArray[np.generic]:
    """The elements as a numpy array that holds them exactly."""
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.contiguous().numpy().reshape(-1)


def chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


def excess(got: npt.NDArray[np.generic], expected: npt.NDArray[np.generic], limit: Array) -> Array:
    """Each element's error over its limit. NaN and infinities must agree by position."""
    with np.errstate(all="ignore"):
        ratios: Array = np.subtract(got, expected, dtype=np.float64)
        np.abs(ratios, out=ratios)
        ratios /= limit
        if not math.isfinite(ratios.max()):
            same = (got == expected) | (np.isnan(got) & np.isnan(expected))
            ratios = np.where(same, 0.0, np.nan_to_num(ratios, nan=np.inf, posinf=np.inf))
    return ratios


def compare(
    got: npt.NDArray[np.generic], expected: npt.NDArray[np.generic], limits: Limits, give_up: float = math.inf
) -> Comparison:
    """Stops at the first stretch that holds an element over `give_up` times its limit."""
    if not expected.size:
        return Comparison()
    worst = squares = 0.0
    zero_passes = True
    with np.errstate(all="ignore"):
        for part in chunks(expected.size):
            size = np.abs(expected[part], dtype=np.float64)
            limit = limits.of(size, part)
            ratios = excess(got[part], expected[part], limit)
            worst = max(worst, float(ratios.max()))
            squares += float(np.einsum("i,i", ratios, ratios))
            zero_passes = zero_passes and bool((size <= limit).all())
            if worst > give_up:
                break
    return Comparison(
        worst, SIGMAS * math.sqrt(squares / expected.size), limits.rms(expected.size), zero_passes
    )
