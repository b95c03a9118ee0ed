from __future__ import annotations

from torch import Tensor

from kconform.contract import Real, in_float32, rounding_error

EPS = Real(1e-6, minimum=1e-12)
WEIGHT_OFFSET = Real(0.0, minimum=-2, maximum=2)


def unit_rms(x: Tensor, eps: float) -> Tensor:
    with in_float32():
        inverse = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    return x * inverse


def gain(weight: Tensor, offset: float) -> Tensor:
    with in_float32():
        # The offset is itself rounded to float32, which shows where a weight nearly cancels it.
        return weight + offset + rounding_error(weight.new_full((), offset)) if offset else weight
