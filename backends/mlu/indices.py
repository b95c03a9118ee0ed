"""Index tensors, made on the device so that a graph can capture the call."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import conversion


def int32(tensor: Tensor) -> Tensor:
    with conversion():
        return tensor.to(torch.int32).contiguous()


def multiples(count: int, like: Tensor, step: int = 1) -> Tensor:
    """0, step, 2 * step and so on, on the device of `like`."""
    return torch.arange(count, dtype=torch.int32, device=like.device) * step
