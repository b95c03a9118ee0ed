"""Mamba-2's scan as linear attention with one decay for each head."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor

from kconform import conversion


def as_linear_attention(
    x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, dt_bias: Tensor | None, softplus: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Queries, keys and values [T,H,...] in x's dtype, and the float32 log of the decay [T,H]."""
    with conversion():
        step = dt.float() if dt_bias is None else dt + dt_bias
        step = F.softplus(step) if softplus else step
        q, k = (each.repeat_interleave(len(a) // each.shape[1], 1) for each in (c, b))
        return q, k, (step[..., None] * x).to(x.dtype), step * a
