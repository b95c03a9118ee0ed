"""How correct kernels round an activation."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import estimating, rounding_error

from .. import _activations
from .substitution import with_steps


def activate(x: Tensor, kind: str) -> Tensor:
    if kind != "relu":
        return _activations.activate(x, kind)
    # At exactly zero, either slope is right.
    return x.where(x + rounding_error(torch.zeros_like(x)) > 0, 0)


def _clamp(x: Tensor, low: float, high: float) -> Tensor:
    # A value that rounds to the limit may have either slope, and the limit itself may be rounded.
    seen = x.detach() + rounding_error(x)
    clamped = seen.clamp(low, high)
    return x.where(seen == clamped, clamped + rounding_error(clamped))


def _shift(x: Tensor, offset: float) -> Tensor:
    # The offset may be rounded first, which shows where the two cancel.
    return x + offset + rounding_error(torch.full_like(x, offset))


activate_gated = with_steps(_activations.activate_gated, activate=activate, _clamp=_clamp, _shift=_shift)


def with_closed_form_slope(
    gate: Tensor, up: Tensor, kind: str, limit: float | None, alpha: float, offset: float
) -> Tensor:
    """`activate_gated`, whose backward may start from upstream · sigmoid.

    That product can be subnormal in float16, and the slope's other factors then magnify its error.
    """
    if gate.requires_grad and (limit, alpha, offset) != (None, 1, 0):
        with torch.no_grad(), estimating():
            bound = limit or math.inf
            scaled = alpha * gate.clamp_max(bound)
            factors = (1 + scaled * (-scaled).sigmoid()) * (up.clamp(-bound, bound) + offset)
            underflow = rounding_error(torch.zeros_like(gate)) * factors
        gate.register_hook(lambda gradient: gradient + underflow)
    return activate_gated(gate, up, kind, limit, alpha, offset)
