"""From noisy runs of the reference to each element's limit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch

from kconform.noise.precision import PRECISIONS
from kconform.verdict.blocks import distance, finite, flat, for_blocks, magnitude, row_width
from kconform.verdict.compare import SIGMAS, Spread

# numpy, since it sorts short rows several times as fast as torch.
Array = npt.NDArray[np.floating]


@dataclass(frozen=True)
class NoisyRun:
    amplitude: float = 1.0
    snap: bool = False


# The final stage's runs, which only results that no quick run could pass will need.
# In twice the case's width. Some overdrive the errors, to find what they can tip, such as a ReLU's sign.
FINAL_RUNS = (NoisyRun(0.0, snap=True), *(NoisyRun(),) * 7, *(NoisyRun(3.0), NoisyRun(3.0, snap=True)) * 8)
# Errors as large as the result multiply instead of adding up. These further runs look for the rare ones.
TAIL_RUNS = (NoisyRun(2.0), NoisyRun(2.0, snap=True)) * 32
_LARGE_NOISE = 0.25

_ENVELOPE = 1.25
"""An element may always be off by this many times the most that any noisy run moved it."""
_MEDIAN_TO_SIGMA = 1.48
_POOLING_COLUMNS = 31
# Where most of a row cancels to nothing, its relative noise says nothing about the rest.
_RELATIVE_CAP = 2.0**-6
_RMS_SAMPLE = 1 << 14


def own_rounding(size: torch.Tensor, width: int, dtype: torch.dtype) -> torch.Tensor:
    """The limits of stage 0."""
    return torch.from_numpy(_own_rounding(finite(size).numpy(), width, dtype))


def _own_rounding(size: Array, width: int, dtype: torch.dtype) -> Array:
    """The limit that storing a result in `dtype` gives alone, for whole rows of those absolute values."""
    precision = PRECISIONS[dtype]
    rows = size.reshape(-1, width)
    limit: Array = np.fmax(rows, _median(_sampled(rows))).reshape(-1)
    limit *= precision.unit * SIGMAS / 3**0.5
    limit += precision.step * SIGMAS / 3**0.5
    return limit


def quick_spread(
    expected: torch.Tensor,
    noisy: torch.Tensor,
    dtype: torch.dtype,
    run: NoisyRun,
    earlier: Spread | None,
    runs: int,
) -> Spread:
    """From the last of `runs` quick runs, and what the earlier ones gave."""
    true, disturbed, width = flat(expected), flat(noisy), row_width(expected)

    def limits(block: slice) -> Array:
        size = finite(magnitude(true[block])).numpy()
        moved = finite(distance(disturbed[block], true[block])).numpy()
        noise = _pooled(moved, size, width, _MEDIAN_TO_SIGMA, run.amplitude)
        noise *= SIGMAS / run.amplitude
        limit = _hypot(noise, _own_rounding(size, width, dtype))
        if earlier:
            limit = _hypot(limit, earlier.limit[block].float().numpy() * (runs - 1) ** 0.5) / runs**0.5
        return limit

    return Spread(_gathered(limits, expected))


class FinalEstimate:
    def __init__(self, expected: torch.Tensor, dtype: torch.dtype) -> None:
        self._expected = expected
        self._dtype = dtype
        self._root_sum = torch.zeros(expected.numel())
        self._largest = torch.zeros(expected.numel())
        self._samples: list[torch.Tensor] = []
        self._sampled = slice(None, None, max(1, expected.numel() // _RMS_SAMPLE) | 1)

    def add(self, noisy: torch.Tensor, run: NoisyRun) -> None:
        moved = self.add_to_envelope(noisy)
        moved /= max(1.0, run.amplitude)
        # hypot, because the squares would leave float32's range.
        self._root_sum.hypot_(moved)
        self._samples.append(moved[self._sampled].clone())

    def add_to_envelope(self, noisy: torch.Tensor) -> torch.Tensor:
        moved = finite(distance(flat(noisy), flat(self._expected)))
        torch.maximum(self._largest, moved, out=self._largest)
        return moved

    @property
    def has_large_noise(self) -> bool:
        size = float(finite(magnitude(self._expected)).mean())
        return 0 < _LARGE_NOISE * size < float(self._root_sum.mean()) / len(self._samples) ** 0.5

    def finish(self) -> Spread:
        true, width = flat(self._expected), row_width(self._expected)

        def limits(block: slice) -> Array:
            size = finite(magnitude(true[block])).numpy()
            sigma = self._root_sum.numpy()[block] / len(self._samples) ** 0.5
            noise = _pooled(sigma, size, width, 1.0, 1.0) * SIGMAS
            np.maximum(noise, self._largest.numpy()[block] * _ENVELOPE, out=noise)
            return _hypot(noise, _own_rounding(size, width, self._dtype))

        limit = _gathered(limits, self._expected)
        scores = torch.stack(self._samples) / limit[self._sampled] * SIGMAS
        scatter = float(scores.square_().mean(1).sqrt_().std())
        return Spread(limit, scatter, like_share=_like_share(true[self._sampled], self._dtype))


def _like_share(values: torch.Tensor, dtype: torch.dtype) -> float:
    """Equal values round alike, unless the dtype holds them as they are."""
    rounded = values[values.isfinite() & (values.to(dtype).to(values.dtype) != values)]
    return float(rounded.abs().unique(return_counts=True)[1].double().norm()) / len(values)


def _gathered(limits: Callable[[slice], Array], expected: torch.Tensor) -> torch.Tensor:
    # bfloat16 is the top half of float32. Converting in numpy keeps torch's threads out of ours.
    halves = np.empty(expected.numel(), np.int16)

    def fill(block: slice) -> None:
        with np.errstate(all="ignore"):
            halves[block] = (limits(block).astype(np.float32, copy=False).view(np.int32) + 0x8000) >> 16

    for_blocks(fill, expected.numel(), row_width(expected))
    return torch.from_numpy(halves).view(torch.bfloat16)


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
