"""How correct kernels round the causal convolution and its step."""

from __future__ import annotations

from torch import Tensor

from kconform.contract import in_float32, rounding_error

from .. import _convolution
from .substitution import with_steps


def _biased(y: Tensor, bias: Tensor, width: int) -> Tensor:
    """The sum may start from the bias, and so round at its size after each tap."""
    with in_float32():
        y = y + rounding_error((bias * width**0.5 / 2).expand_as(y))
    return y + bias


filtered = with_steps(_convolution.filtered, _biased=_biased)
