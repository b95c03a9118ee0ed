"""How correct kernels round an activation."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import rounding_error

from .. import _activations


def activate(x: Tensor, kind: str) -> Tensor:
    if kind != "relu":
        return _activations.activate(x, kind)
    # At exactly zero, either slope is right.
    return x.where(x + rounding_error(torch.zeros_like(x)) > 0, 0)
