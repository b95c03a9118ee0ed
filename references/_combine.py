"""From a token to its k copies, and back."""

from __future__ import annotations

from torch import Tensor


def copies(x: Tensor, k: int) -> Tensor:
    return x[:, None].expand(-1, k, -1)


def weighted(slots: Tensor, weights: Tensor) -> Tensor:
    return slots * weights[..., None]


def add_up(slots: Tensor) -> Tensor:
    return slots.sum(1)
