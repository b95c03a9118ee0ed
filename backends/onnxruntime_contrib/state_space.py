"""Mamba-2's scan and single step as LinearAttention's gated rule, which has no skip term."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor

from .._shared.onnx_operator import MICROSOFT, like, run
from .._shared.state_space import as_linear_attention
from .base import backend

# The decay must have the other operands' dtype, and the contract's is float32.
_DTYPES = ("float32",)


def _gated(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
    """On a batch [B,S,H,...]. Its states are [B,H,N,P]."""
    batch, _, heads, width = v.shape
    y, state = like(v), v.new_full((batch, heads, k.shape[3], width), torch.nan)
    run(
        "LinearAttention",
        [q.flatten(2), k.flatten(2), v.flatten(2), None if past is None else past.mT, log_decay],
        [y.flatten(2), state],
        MICROSOFT,
        update_rule="gated",
        q_num_heads=heads,
        kv_num_heads=heads,
        scale=1.0,
    )
    return y, state.mT


@backend.kernel("ssm_scan", dtypes=_DTYPES, backward=False, composed=True)
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    dt_bias: Tensor | None,
    softplus: bool,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    q, k, v, log_decay = as_linear_attention(x, dt, a, b, c, dt_bias, softplus)
    outputs, final_states = [], []
    for index, (start, end) in enumerate(pairwise(cu_seqlens.tolist())):
        tokens = (None, slice(start, end))
        past = None if initial_state is None else initial_state[index, None]
        y, final_state = _gated(q[tokens], k[tokens], v[tokens], log_decay[tokens], past)
        outputs.append(y[0])
        final_states.append(final_state)
    return torch.cat(outputs), torch.cat(final_states)


@backend.kernel("ssm_step", dtypes=_DTYPES, composed=True)
def ssm_step(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    dt_bias: Tensor | None,
    softplus: bool,
) -> tuple[Tensor, Tensor]:
    q, k, v, log_decay = (each[:, None] for each in as_linear_attention(x, dt, a, b, c, dt_bias, softplus))
    y, advanced = _gated(q, k, v, log_decay, states[slots.long()])
    real = slots != -1
    states[slots[real].long()] = advanced[real]
    return y[:, 0], states
