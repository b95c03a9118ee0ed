"""The gated delta rule and the causal convolution. Ascend's states are ours, transposed."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import NEWER, family, function
from .._shared.layouts import fresh, lengths_of
from .._shared.vendor_library import refusals, require

UNIT_QUERIES = "the delta rule takes any q, and a beta of 0 or 1; the manual wants |q| <= 1 and 0 < beta < 1"


def check_decay(g: Tensor, cu_seqlens: Tensor) -> None:
    require(family() in NEWER, "npu_chunk_gated_delta_rule has a float32 state only from the 950 on")
    require(not (g < -1).any(), "npu_chunk_gated_delta_rule takes g from -1 to 0")
    if 0 in lengths_of(cu_seqlens):
        assume("npu_chunk_gated_delta_rule keeps the state of an empty sequence")


def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    kernel = function("npu_chunk_gated_delta_rule")
    (_, heads, value_size), key_size = v.shape, k.shape[2]
    require(
        len(v) and heads <= 64 and max(key_size, value_size) <= 128,
        "npu_chunk_gated_delta_rule takes some tokens, and up to 64 heads of size 128",
    )
    assume(UNIT_QUERIES)
    if initial_state is None:
        initial_state = g.new_zeros(len(cu_seqlens) - 1, heads, key_size, value_size)
    lengths = cu_seqlens[1:] - cu_seqlens[:-1]
    y, state = kernel(
        q,
        k,
        v,
        beta=beta,
        initial_state=fresh(initial_state.mT),
        actual_seq_lengths=lengths,
        scale=scale,
        g=g,
    )
    return y, state.mT


def check_no_padding(slots: Tensor) -> None:
    require(not (slots < 0).any(), "npu_recurrent_gated_delta_rule has no slot for padding")


def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    per_channel: bool = False,
) -> tuple[Tensor, Tensor]:
    kernel = function("npu_recurrent_gated_delta_rule")
    require(
        0 < len(v) <= len(states) and v.shape[1] <= 256 and max(states.shape[2:]) <= 512,
        "npu_recurrent_gated_delta_rule takes some tokens, a state for each, and up to 256 heads of size 512",
    )
    assume(UNIT_QUERIES)
    pool = fresh(states.mT)
    with refusals("not implemented for DT_FLOAT"):  # early releases of CANN have bfloat16 states only
        y = kernel(
            q,
            k,
            v,
            pool,
            beta=beta,
            scale=scale,
            actual_seq_lengths=torch.ones_like(slots),
            ssm_state_indices=slots,
            **{"gk" if per_channel else "g": g},
        )
    return y, pool.mT


def check_no_empty_sequence(cu_seqlens: Tensor) -> None:
    require(all(lengths_of(cu_seqlens)), "npu_fused_causal_conv1d takes no empty sequence")


def causal_conv1d(
    x: Tensor, weight: Tensor, cu_seqlens: Tensor, initial_state: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    if initial_state is None:
        initial_state = x.new_zeros(len(cu_seqlens) - 1, len(weight), weight.shape[1] - 1)
    # An upper bound of the lengths, which is all that a graph knows.
    options = {"query_start_loc": cu_seqlens.contiguous(), "max_query_len": len(x)}
    return _convolved(x, weight, initial_state, len(initial_state), **options)


def causal_conv1d_step(x: Tensor, weight: Tensor, states: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    y, states = _convolved(
        x[:, None], weight, states, len(x), cache_indices=slots.contiguous(), max_query_len=1
    )
    return y[:, 0], states


def _convolved(
    x: Tensor, weight: Tensor, states: Tensor, batch: int, **options: object
) -> tuple[Tensor, Tensor]:
    """The kernel has arguments for a bias and an activation, but ignores them."""
    kernel = function("npu_fused_causal_conv1d", needs="max_query_len")
    channels, width = weight.shape
    require(width == 3, "npu_fused_causal_conv1d has a width of 3")
    require(
        64 <= channels <= 16384 and channels % 16 == 0,
        "npu_fused_causal_conv1d takes 64 to 16384 channels, in multiples of 16",
    )
    require(
        0 < batch <= min(256, len(states)) and len(x) <= 2**20,
        "npu_fused_causal_conv1d takes 1 to 256 sequences, a state for each, and up to 2^20 tokens",
    )
    pool = fresh(states.mT)
    return kernel(x, fresh(weight.t()), pool, **options), pool.mT
