"""Elementwise functions, casts, reductions and running sums."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import called

from .base import backend


@backend.kernel("unary", calls="torch.exp and the like")
def unary(x: Tensor, fn: str) -> Tensor:
    called(f"torch.{fn}")
    y: Tensor = getattr(torch, fn)(x)
    return y


@backend.kernel("binary", calls="torch.add and the like")
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    called(f"torch.{fn}")
    y: Tensor = getattr(torch, fn)(a, b)
    return y


@backend.kernel("cast", calls="torch.Tensor.to")
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    return x.to(to)


@backend.kernel("reduce", calls="torch.sum and the like")
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    called(f"torch.{fn}")
    y: Tensor = getattr(torch, fn)(x, dim=dims[0] if fn == "argmax" else dims, keepdim=keepdim)
    return y


@backend.kernel("cumsum", calls="torch.cumsum")
def cumsum(x: Tensor, dim: int) -> Tensor:
    return torch.cumsum(x, dim)
