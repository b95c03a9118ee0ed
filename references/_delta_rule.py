"""The steps that both forms of the gated delta rule take."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import in_float32

NORM_EPS = 1e-6


def for_each_value_head(x: Tensor, heads: int, normalize: bool) -> Tensor:
    """q or k [T,Hk,Dk] as the recurrence reads it: [T,Hv,Dk]."""
    if normalize:
        with in_float32():
            inverse_length = (x.square().sum(-1, keepdim=True) + NORM_EPS).rsqrt()
        x = x * inverse_length
    return x if heads == x.shape[1] else x.repeat_interleave(heads // x.shape[1], 1)


def as_matrices(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, per_channel: bool) -> list[Tensor]:
    """The arguments of `advance`: q, k and v as rows, the decay as a column, and beta as 1 by 1."""
    with in_float32():
        decay = (g if per_channel else g[..., None]).exp()
    return [q[..., None, :], k[..., None, :], v[..., None, :], decay[..., None], beta[..., None, None]]


def advance(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    """One token for each of the states [N,Dk,Dv]. Gives the unscaled output, and the new states."""
    with in_float32():
        state = decay * state
    update = k.mT * (beta * (v - torch.bmm(k, state)))
    with in_float32():
        state = state + update
    return torch.bmm(q, state), state
