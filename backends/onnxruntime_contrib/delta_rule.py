"""The gated delta rule."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.delta_step import on_pool
from .._shared.onnx_operator import MICROSOFT, like, run
from .base import backend


def _gated_delta_net(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    state: Tensor | None,
    *,
    scale: float,
    normalize_qk: bool,
    cu_seqlens: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if scale == 0:
        raise Unsupported("a scale of 0 stands for 1/sqrt(key_dim)")
    batch = len(v) if cu_seqlens is None else len(cu_seqlens) - 1
    # Its states have the value axis first, and beta has g's dtype.
    y, final_state = like(v), g.new_full((batch, *v.shape[-2:], k.shape[-1]), torch.nan)
    inputs = [q, k, v, cu_seqlens, g, beta.float(), None if state is None else state.mT]
    run(
        "GatedDeltaNet", inputs, [y, final_state], MICROSOFT, scale=float(scale), qk_l2_norm=int(normalize_qk)
    )
    return y, final_state.mT


def _linear_attention(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor, *, scale: float
) -> tuple[Tensor, Tensor]:
    heads = v.shape[2]
    q, k = (x.repeat_interleave(heads // x.shape[2], 2) for x in (q, k))
    y, new = like(v), like(state)
    inputs = [q.flatten(2), k.flatten(2), v.flatten(2), state, g.flatten(2), beta]
    run(
        "LinearAttention",
        inputs,
        [y.flatten(2), new],
        MICROSOFT,
        scale=float(scale),
        q_num_heads=heads,
        kv_num_heads=heads,
    )
    return y, new


@backend.kernel("gated_delta_rule", backward=False)
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    return _gated_delta_net(
        q, k, v, g, beta, initial_state, scale=scale, normalize_qk=normalize_qk, cu_seqlens=cu_seqlens
    )


@backend.kernel("gated_delta_step", composed=True)
def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool,
    per_channel: bool,
) -> tuple[Tensor, Tensor]:
    # LinearAttention takes g in the dtype of q, and normalises nothing.
    if q.dtype == g.dtype and scale and not normalize_qk:
        return on_pool(partial(_linear_attention, scale=scale), (q, k, v, g, beta), states, slots)
    step = partial(_gated_delta_net, scale=scale, normalize_qk=normalize_qk)
    return on_pool(step, (q, k, v, g, beta), states, slots)
