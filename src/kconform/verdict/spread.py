"""From noisy runs of the reference to the noise of each element."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch

from kconform.verdict.noise import PRECISIONS


@dataclass(frozen=True)
class Run:
    amplitude: float = 1.0
    snap: bool = False
    dtype: torch.dtype = torch.float64


# Later stages cost more and are reached only by results that the earlier ones could not pass.
# The last one overdrives the errors, to find what they can tip: a ReLU's sign, a softmax's winner.
STAGES: tuple[tuple[Run, ...], ...] = (
    (),
    (Run(dtype=torch.float32),),
    (Run(),) * 4,
    (Run(amplitude=0.0, snap=True), *(Run(),) * 7, *(Run(amplitude=3.0), Run(amplitude=3.0, snap=True)) * 8),
)
FINAL = len(STAGES) - 1

SIGMAS = 8.0
"""How many sigma an element may be off."""
_ENVELOPE = 1.25
"""An element may always be off by this many times the most that any noisy run moved it."""
_MEDIAN_TO_SIGMA = 1.48
_POOLING_COLUMNS = 31
_RELATIVE_CAP = 2.0**-6
_RMS_SAMPLE = 1 << 14


@dataclass(frozen=True)
class Spread:
    sigma: torch.Tensor
    """float32, shaped like the result. It leaves out the result's own rounding."""
    rms_scatter: float = 0.0
    """How much the noisy runs' own RMS errors differ, in sigma: large if one error moves all elements."""


def floor(expected: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    precision = PRECISIONS[dtype]
    return (expected.abs() * precision.unit + precision.step).div_(3**0.5)


class SpreadEstimate:
    def __init__(self, expected: torch.Tensor, dtype: torch.dtype) -> None:
        self._expected = expected
        self._dtype = dtype
        self._root_sum: torch.Tensor | None = None
        self._largest: torch.Tensor | None = None
        self._samples: list[torch.Tensor] = []
        self._stride = max(1, expected.numel() // _RMS_SAMPLE) | 1

    def add(self, noisy: torch.Tensor, run: Run) -> None:
        moved = (noisy - self._expected.to(noisy.dtype)).abs_().float().nan_to_num_(0, 0, 0).contiguous()
        scaled = moved / run.amplitude if run.amplitude > 1 else moved
        self._samples.append(scaled.view(-1)[:: self._stride].clone())
        if self._root_sum is None or self._largest is None:
            self._root_sum, self._largest = scaled, moved
        else:
            # hypot, because the squares would leave float32's range.
            self._root_sum = torch.hypot(self._root_sum, scaled)
            self._largest = torch.maximum(self._largest, moved)

    def finish(self) -> Spread:
        assert self._root_sum is not None and self._largest is not None
        runs = len(self._samples)
        if runs == 1:
            return Spread(_pooled(self._root_sum, self._expected, _MEDIAN_TO_SIGMA))
        sigma = _pooled(self._root_sum / runs**0.5, self._expected, 1.0)
        sigma = torch.maximum(sigma, self._largest * (_ENVELOPE / SIGMAS))
        return Spread(sigma, self._rms_scatter(sigma))

    def _rms_scatter(self, sigma: torch.Tensor) -> float:
        own = floor(self._expected.reshape(-1)[:: self._stride], self._dtype).nan_to_num_(1, 1, 1)
        scores = torch.stack(self._samples) / torch.hypot(sigma.view(-1)[:: self._stride], own)
        return float(scores.square_().mean(1).sqrt_().std())


def _pooled(sigma: torch.Tensor, expected: torch.Tensor, correction: float) -> torch.Tensor:
    """Few runs can underrate an element by luck: raise it to what is usual in its row."""
    if sigma.dim() == 0:
        return sigma
    width = sigma.shape[-1]
    rows = sigma.view(-1, width).numpy()
    sizes = np.abs(expected.reshape(-1, width).numpy(), dtype=np.float32)
    columns = slice(None, None, max(1, width // _POOLING_COLUMNS) | 1)
    with np.errstate(all="ignore"):
        relative = np.nan_to_num(rows[:, columns] / sizes[:, columns], nan=0.0, posinf=0.0)
        # Where most of a row cancels to nothing, its relative noise says nothing about the rest.
        sizes *= np.minimum(_median(relative) * correction, np.float32(_RELATIVE_CAP))
    np.fmax(sizes, _median(rows[:, columns]) * correction, out=sizes)
    return torch.from_numpy(np.maximum(sizes, rows, out=sizes)).view(sigma.shape)


def _median(rows: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    middle = (rows.shape[1] - 1) // 2
    return np.sort(rows, axis=1)[:, middle : middle + 1]
