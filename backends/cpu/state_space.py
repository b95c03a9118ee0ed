"""Mamba-2's scan, in chunks, and its single step."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import backend, refuse_graphs

_CHUNK = 64


def _discretized(
    x: Tensor, dt: Tensor, a: Tensor, dt_bias: Tensor | None, softplus: bool
) -> tuple[Tensor, Tensor]:
    """Δ·x and Δ·a, in float32."""
    step = dt.float() if dt_bias is None else dt + dt_bias
    step = (F.softplus(step) if softplus else step)[..., None]
    return step * x, step * a[:, None]


def _with_skip(y: Tensor, x: Tensor, d: Tensor | None) -> Tensor:
    return (y if d is None else y + d[:, None] * x).to(x.dtype)


@backend.kernel("ssm_scan", calls="torch.matmul", composed=True)
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    d: Tensor | None,
    dt_bias: Tensor | None,
    softplus: bool,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    refuse_graphs(x)
    lengths, groups = cu_seqlens.diff(), b.shape[1]
    longest = max(1, int(lengths.max()))
    chunk = min(_CHUNK, longest)
    real = torch.arange(longest + -longest % chunk, device=x.device) < lengths[:, None]
    places = real.flatten().nonzero()[:, 0]

    def chunked(packed: Tensor) -> Tensor:
        """[B, chunks, G, heads of a group or 1, chunk, width]. Padding neither decays nor adds."""
        padded = packed.new_zeros(real.numel(), *packed.shape[1:]).index_copy(0, places, packed)
        shape = (len(real), real.shape[1] // chunk, chunk, groups, -1, packed.shape[2])
        return padded.view(shape).movedim(2, 4)

    drive, log_decay, b, c = map(chunked, (*_discretized(x, dt, a, dt_bias, softplus), b.float(), c.float()))
    total = log_decay.cumsum(-2)
    future = torch.ones(chunk, chunk, dtype=torch.bool, device=x.device).triu(1)
    between, from_start = (total - total.mT).masked_fill(future, -math.inf).exp(), total.exp()
    added = (drive * between[..., -1, :, None]).mT @ b
    states = [
        torch.zeros_like(added[:, 0]) if initial_state is None else initial_state.unflatten(1, (groups, -1))
    ]
    for update, decay in zip(added.unbind(1), from_start[..., -1:, :].unbind(1), strict=True):
        states.append(update.addcmul(decay, states[-1]))
    y = (c @ b.mT * between) @ drive + c @ torch.stack(states[:-1], 1).mT * from_start
    y = y.movedim(4, 2).reshape(-1, *x.shape[1:]).index_select(0, places)
    return _with_skip(y, x, d), states[-1].flatten(1, 2)


@backend.kernel("ssm_step", calls="torch.matmul", composed=True)
def ssm_step(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    d: Tensor | None,
    dt_bias: Tensor | None,
    softplus: bool,
) -> tuple[Tensor, Tensor]:
    refuse_graphs(x)
    drive, log_decay = _discretized(x, dt, a, dt_bias, softplus)
    b, c = (each.float().repeat_interleave(len(a) // each.shape[1], 1) for each in (b, c))
    slots, real = slots.long(), slots != -1
    advanced = states[slots] * log_decay.exp()[..., None] + drive[..., None] * b[:, :, None]
    states[slots[real]] = advanced[real]
    return _with_skip((advanced @ c[..., None]).squeeze(-1), x, d), states
