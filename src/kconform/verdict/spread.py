"""From noisy runs of the reference to each element's limit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from kconform.verdict.blocks import Array, distance, flat, for_blocks, magnitude, row_width
from kconform.verdict.noise import PRECISIONS


@dataclass(frozen=True)
class Run:
    amplitude: float = 1.0
    snap: bool = False
    quick: bool = False
    """Computed in float32 rather than float64."""


# Later stages cost more and are reached only by results that the earlier ones could not pass.
# The last one overdrives the errors, to find what they can tip: a ReLU's sign, a softmax's winner.
STAGES: tuple[tuple[Run, ...], ...] = (
    (),
    (Run(quick=True),),
    (Run(),) * 3,
    (Run(amplitude=0.0, snap=True), *(Run(),) * 7, *(Run(amplitude=3.0), Run(amplitude=3.0, snap=True)) * 8),
)
FINAL = len(STAGES) - 1

SIGMAS = 8.0
"""How many sigma an element may be off."""
_ENVELOPE = 1.25
"""An element may always be off by this many times the most that any noisy run moved it."""
_MEDIAN_TO_SIGMA = 1.48
_POOLING_COLUMNS = 31
# Where most of a row cancels to nothing, its relative noise says nothing about the rest.
_RELATIVE_CAP = 2.0**-6
_RMS_SAMPLE = 1 << 14


@dataclass(frozen=True)
class Spread:
    limit: torch.Tensor
    """Flat. bfloat16 is fine enough for a limit, and halves what the cache holds."""
    rms_scatter: float = 0.0
    """How much the noisy runs' own RMS errors differ, in sigma: large if one error moves all elements."""


def own_rounding(size: Array, width: int, dtype: torch.dtype) -> Array:
    """The limit that storing a result in `dtype` gives alone, for whole rows of those absolute values."""
    precision = PRECISIONS[dtype]
    rows = size.reshape(-1, width)
    limit: Array = np.fmax(rows, _median(_sampled(rows))).reshape(-1)
    limit *= precision.unit * SIGMAS / 3**0.5
    limit += precision.step * SIGMAS / 3**0.5
    return limit


class SpreadEstimate:
    def __init__(self, expected: torch.Tensor, dtype: torch.dtype) -> None:
        self._expected = flat(expected)
        self._width = row_width(expected)
        self._dtype = dtype
        self._first: tuple[Array, Run] | None = None
        self._samples: list[Array] = []
        self._sampled = slice(None, None, max(1, expected.numel() // _RMS_SAMPLE) | 1)

    def add(self, noisy: torch.Tensor, run: Run) -> None:
        if run.quick:
            # The only run of its stage: `finish` takes it a block at a time.
            self._first = flat(noisy), run
            return
        with np.errstate(all="ignore"):
            moved = torch.from_numpy(_finite(distance(flat(noisy), self._expected)))
        scaled = moved / max(1.0, run.amplitude)
        if self._samples:
            # hypot, because the squares would leave float32's range.
            self._root_sum.hypot_(scaled)
            torch.maximum(self._largest, moved, out=self._largest)
        else:
            self._root_sum: torch.Tensor = scaled
            self._largest: torch.Tensor = moved
        self._samples.append(scaled.numpy()[self._sampled].copy())

    def finish(self) -> Spread:
        limit = torch.empty(self._expected.size, dtype=torch.bfloat16)

        def fill(block: slice) -> None:
            size = magnitude(self._expected[block])
            noise = self._noise_limit(block, size)
            own = own_rounding(size, self._width, self._dtype)
            limit[block] = torch.from_numpy(_hypot(noise, own))

        for_blocks(fill, self._expected.size, self._width)
        if not self._samples:
            return Spread(limit)
        scores = torch.from_numpy(np.stack(self._samples)) / limit[self._sampled] * SIGMAS
        return Spread(limit, float(scores.square_().mean(1).sqrt_().std()))

    def _noise_limit(self, block: slice, size: Array) -> Array:
        if self._first:
            noisy, run = self._first
            moved = _finite(distance(noisy[block], self._expected[block]))
            limit = _pooled(moved, size, self._width, _MEDIAN_TO_SIGMA, run.amplitude)
            limit *= SIGMAS / run.amplitude
            return limit
        sigma = self._root_sum.numpy()[block] / np.float32(len(self._samples) ** 0.5)
        limit = _pooled(sigma, size, self._width, 1.0, 1.0)
        limit *= SIGMAS
        return np.maximum(limit, self._largest.numpy()[block] * np.float32(_ENVELOPE), out=limit)


def _finite(values: Array) -> Array:
    return values if np.isfinite(values.max()) else np.nan_to_num(values, nan=0.0, posinf=0.0)


def _hypot(first: Array, second: Array) -> Array:
    """Several times as fast as numpy's. `second` is positive."""
    larger = np.maximum(first, second)
    share: Array = np.minimum(first, second, out=first)
    share /= larger
    share *= share
    share += 1
    np.sqrt(share, out=share)
    share *= larger
    return share


def _pooled(sigma: Array, size: Array, width: int, correction: float, amplitude: float) -> Array:
    """Few runs can underrate an element by luck: raise it to what is usual in its row."""
    rows, sizes = sigma.reshape(-1, width), size.reshape(-1, width)
    sample = _sampled(rows)
    relative = _median(sample / np.maximum(_sampled(sizes), np.finfo(np.float32).tiny))
    pooled: Array = sizes * np.fmin(relative * correction, _RELATIVE_CAP * amplitude)
    np.fmax(pooled, _median(sample) * correction, out=pooled)
    return np.maximum(pooled, rows, out=pooled).reshape(-1)


def _sampled(rows: Array) -> Array:
    return rows[:, :: max(1, rows.shape[1] // _POOLING_COLUMNS) | 1]


def _median(rows: Array) -> Array:
    middle = (rows.shape[1] - 1) // 2
    return np.sort(rows, axis=1)[:, middle : middle + 1]
