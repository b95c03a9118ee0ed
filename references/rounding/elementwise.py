"""How a device's library rounds an elementary function that is an op of its own."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kconform.contract import in_float32


def library_function(fn: str, x: Tensor) -> Tensor:
    y: Tensor = getattr(torch, fn)(_within_a_turn(x) if fn in ("sin", "cos") else x)
    return y


def _within_a_turn(x: Tensor) -> Tensor:
    """A library reduces an angle exactly, so that the error does not grow with it."""
    with _disable_current_modes():
        wide = x.detach().double()
        angle = torch.atan2(wide.sin(), wide.cos()).to(x.dtype)
    with in_float32():
        return angle + (x - x.detach())
