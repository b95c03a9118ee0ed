"""Finding draws that depend on each other, at any distance."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from kconform.contract import implausible_counts


@dataclass(frozen=True)
class Dependence:
    lag: int
    pairs: int
    agreed: float
    due: float

    def __str__(self) -> str:
        return f"{self.agreed:.1%} of {self.pairs} such pairs agree, expected {self.due:.1%}"


def dependence(
    happened: Tensor, counted: Tensor, least: Tensor | float, most: Tensor | float
) -> Dependence | None:
    """The shortest lag at which a flat sequence of events agrees with itself too often or too seldom.

    Each event has a chance from `least` to `most`. Those that are not `counted` are left out.
    """
    if len(happened) < 2:
        return None
    weights = counted.double()
    pairs = _lagged_sums(weights).round()
    agreed = (pairs + _lagged_sums(weights * (2 * happened - 1)).round()) / 2
    mean, doubt = weights * (least + most - 1), weights * (most - least)
    due = (pairs + _lagged_sums(mean)) / 2
    slack = (_lagged_sums(mean.abs() + doubt) - _lagged_sums(mean.abs())) / 2 if doubt.any() else 0
    # A thousandth of a pair is far more than the transform's own error.
    nearest = agreed.clamp(due - slack - 1e-3, due + slack + 1e-3) / pairs.clamp(min=1)
    # The pairs overlap, but fall into two sets that do not. By Hölder's inequality, each counts as half.
    off = implausible_counts(agreed / 2, pairs / 2, nearest)
    if not off.any():
        return None
    at = int(off.nonzero()[0])
    return Dependence(at + 1, int(pairs[at]), float(agreed[at] / pairs[at]), float(due[at] / pairs[at]))


def _lagged_sums(x: Tensor) -> Tensor:
    """Σ x[i]·x[i + lag], for each lag from 1."""
    size = 1 << (2 * len(x) - 1).bit_length()
    spectrum = torch.fft.rfft(x, size)
    sums: Tensor = torch.fft.irfft(spectrum * spectrum.conj(), size)
    return sums[1 : len(x)]
