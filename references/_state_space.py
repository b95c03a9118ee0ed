"""The steps of Mamba-2's selective state space model."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

from kconform.contract import in_float32


def step_sizes(dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
    """Δ, for each token and head."""
    step = dt if dt_bias is None else dt + dt_bias
    # Past this threshold, not even float64 tells softplus from its argument.
    return F.softplus(step, threshold=40) if softplus else step


def for_each_head(grouped: Tensor, heads: int) -> Tensor:
    """[T,G,N] as [T,H,N]: neighbouring heads share a group."""
    return grouped.repeat_interleave(heads // grouped.shape[1], 1)


def advance(state: Tensor, drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """One token's output and the new state [...,P,N], from drive = Δ·x and log_decay = Δ·a."""
    update = drive[..., None] * b[..., None, :]
    with in_float32():
        state = log_decay.exp()[..., None, None] * state + update
    return (state @ c[..., None]).squeeze(-1), state


def with_skip(y: Tensor, x: Tensor, d: Tensor | None) -> Tensor:
    return y if d is None else y + d[:, None] * x
