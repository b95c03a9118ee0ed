"""What the general ops leave open at the ends of a dtype's range."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ._numbers import largest

_NEAR_OVERFLOW = 2.0**-6


def overflow_settled(y: Tensor, dtype: torch.dtype, truth: Callable[[], Tensor]) -> Tensor:
    """Where rounding could tip a result into an infinity, reads both answers as the largest number."""
    if not dtype.is_floating_point:
        return y
    top = largest(dtype)
    if not (high := y.abs() > top * (1 - 2 * _NEAR_OVERFLOW)).any():
        return y
    true = truth()
    tipping = high & ((true.abs() / top - 1).abs() < _NEAR_OVERFLOW) & (y.sign() == true.sign())
    y = y.where(~tipping, true.sign() * top)
    return y.where(y.isinf(), y.clamp(-top, top)) if dtype == torch.float64 else y


def is_gentle(slope: Tensor, *dtypes: torch.dtype) -> Tensor:
    """Whether no case's upstream gradient, times that slope, can overflow."""
    return slope.abs() <= (64 if torch.float16 in dtypes else 2.0**32)


def is_finite(y: Tensor, dtype: torch.dtype) -> Tensor:
    return y.abs() < largest(dtype) * (1 - _NEAR_OVERFLOW)


def wrong_zero(y: Tensor, true: Tensor, x: Tensor) -> str | None:
    """Objects if the result of a zero is the other zero, which no comparison of values can see."""
    if (wrong := (x == 0) & (y == 0) & (y.signbit() != true.signbit())).any():
        index = tuple(wrong.nonzero()[0].tolist())
        got, given = float(y[index]), float(x[index])
        return f"y: at {list(index)} got {got} for an x of {given}, expected {math.copysign(0, true[index])}"
    return None
