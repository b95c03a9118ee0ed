"""The correct layers across ranks that faults are planted in."""

import torch
from torch import Tensor

from .._shared.types import Pair
from .transport import combined, gathered, scattered


def normed(total: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + eps) * (weight.float() + weight_offset)


def all_reduce_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> Pair:
    total = combined(gathered(x.float()), "sum") + residual
    return normed(total, weight, eps, weight_offset).to(x.dtype), total.to(x.dtype)


def linear_reduce_scatter(x: Tensor, weight: Tensor) -> Tensor:
    return combined(scattered(x.float() @ weight.float().T), "sum").to(x.dtype)
