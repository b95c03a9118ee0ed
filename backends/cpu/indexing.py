"""Sorting, and reading and adding by index."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import backend


@backend.kernel("sort", calls="torch.sort")
def sort(x: Tensor, dim: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    values, indices = torch.sort(x, dim=dim, descending=descending, stable=stable)
    return values, indices


@backend.kernel("topk", calls="torch.topk")
def topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    values, indices = torch.topk(x, k, dim, largest)
    return values, indices


@backend.kernel("embedding", calls="torch.nn.functional.embedding")
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    return F.embedding(ids, weight, padding_idx)


@backend.kernel("gather", calls="torch.gather")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return torch.gather(x, dim, index)


@backend.kernel("index_add", calls="torch.index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return torch.index_add(x, dim, index, source)
