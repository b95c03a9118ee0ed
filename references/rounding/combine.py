"""How correct kernels round the sum over a token's experts, forward and backward."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from .. import _combine


def _plus(x: Tensor, error: Tensor) -> Tensor:
    # Adding an error is no step of a kernel, so it must not round too.
    with in_float32():
        return x + error


def _running_error(slots: Tensor) -> Tensor:
    """The running sum may be stored after each term, as atomic additions do, and in any order."""
    with in_float32(), estimating():
        terms = slots.detach()
        additions = ((terms != 0).sum(1) - 1).clamp_min(0).to(terms.dtype)
        size = torch.hypot(terms.square().sum(1).sqrt(), terms.sum(1)) * (additions / 4).sqrt()
    return rounding_error(size)


def copies(x: Tensor, k: int) -> Tensor:
    slots = _combine.copies(x, k)
    if slots.requires_grad and k > 1:
        slots.register_hook(lambda gradient: gradient + _running_error(gradient)[:, None] / k)
    return slots


def weighted(slots: Tensor, weights: Tensor) -> Tensor:
    # The weights may be cast to the data's dtype first.
    return _combine.weighted(slots, _plus(weights, rounding_error(weights)))


def add_up(slots: Tensor) -> Tensor:
    return _plus(_combine.add_up(slots), _running_error(slots))
