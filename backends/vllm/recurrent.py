"""Mamba-2, the causal convolution and the gated delta rule.

On a GPU these are Triton kernels. The CPU build puts its own under the names of the first two.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.layouts import dense, fresh, lengths_of, unit_last_stride
from .._shared.vendor_library import refusals, require
from .._shared.vllm_releases import HALVES, entry, imported
from .base import kernel, on_cpu, row_numbers
from .layers import FLA, MAMBA

_CHUNK = 128
_PADDING = -1
_WIDTHS = "supports widths 2 to 7"


def require_tokens(cu_seqlens: Tensor) -> None:
    require(min(lengths_of(cu_seqlens), default=0) > 0, "vLLM runs no prefill of an empty sequence")


@on_cpu("causal_conv1d")
@kernel("causal_conv1d", calls="causal_conv1d_fn")
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    silu: bool = False,
) -> tuple[Tensor, Tensor]:
    # As in serving: the pool has adjacent channels, and its first slot stands for none.
    pool = x.new_zeros(len(cu_seqlens), weight.shape[1] - 1, len(weight)).mT
    if initial_state is not None:
        pool[1:] = initial_state
    slots = row_numbers(pool)[1:]
    with conversion():
        plan = imported("vllm.v1.attention.backends.utils.compute_causal_conv1d_metadata")
        tiles, sequences, offsets = plan(cu_seqlens.cpu(), device=x.device)
    with refusals(_WIDTHS):
        y = entry(f"{MAMBA}.causal_conv1d.causal_conv1d_fn")(
            *(unit_last_stride(x).T, unit_last_stride(weight), dense(bias), pool, cu_seqlens.contiguous()),
            cache_indices=slots,
            has_initial_state=torch.full_like(slots, initial_state is not None, dtype=torch.bool),
            activation="silu" if silu else None,
            metadata=SimpleNamespace(nums_dict=tiles, batch_ptr=sequences, token_chunk_offset_ptr=offsets),
        )
    return y.T, pool[1:]


@on_cpu("causal_conv1d_step")
@kernel("causal_conv1d_step", overwrites=["x"], calls="causal_conv1d_update")
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None = None, silu: bool = False
) -> tuple[Tensor, Tensor]:
    with refusals(_WIDTHS):
        y = entry(f"{MAMBA}.causal_conv1d.causal_conv1d_update")(
            *(unit_last_stride(x), states, unit_last_stride(weight), dense(bias), "silu" if silu else None),
            conv_state_indices=slots,
            null_block_id=_PADDING,
        )
    return y, states


@on_cpu("ssm_scan")
@kernel("ssm_scan", calls="mamba_chunk_scan_combined_varlen")
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    d: Tensor | None = None,
    dt_bias: Tensor | None = None,
    softplus: bool = False,
    initial_state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    require_tokens(cu_seqlens)
    with conversion():
        chunks = imported("vllm.v1.attention.backends.mamba2_attn.compute_varlen_chunk_metadata")(
            cu_seqlens, _CHUNK
        )
    y = x.new_empty(x.shape)
    final_state = entry(f"{MAMBA}.ssd_combined.mamba_chunk_scan_combined_varlen")(
        *(x, dt, a, b, c, _CHUNK, cu_seqlens.contiguous(), *chunks, y),
        D=d,
        dt_bias=dt_bias,
        initial_states=initial_state,
        dt_softplus=softplus,
        state_dtype=torch.float32,
    )
    return y, final_state


@kernel("ssm_step", calls="selective_state_update")
def ssm_step(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    d: Tensor | None = None,
    dt_bias: Tensor | None = None,
    softplus: bool = False,
) -> tuple[Tensor, Tensor]:
    # The kernel has these for each channel, and none is optional. Mamba-2 expands them from each head.
    d, dt_bias = (
        (torch.zeros_like(a) if each is None else each)[:, None].expand(x.shape[1:]) for each in (d, dt_bias)
    )
    y = x.new_empty(x.shape)
    entry(f"{MAMBA}.mamba_ssm.selective_state_update")(
        *(states, x, dt[..., None].expand(x.shape), a[:, None, None].expand(states.shape[1:]), b, c),
        D=d,
        dt_bias=dt_bias,
        dt_softplus=softplus,
        state_batch_indices=slots,
        null_block_id=_PADDING,
        out=y,
    )
    return y, states


@on_cpu("ssm_step")
def ssm_step_on_cpu(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    d: Tensor | None = None,
    dt_bias: Tensor | None = None,
    softplus: bool = False,
) -> tuple[Tensor, Tensor]:
    """This kernel reads no stride of the slots, nor the last one of the states."""
    return ssm_step(x, dt, a, b, c, unit_last_stride(states), slots.contiguous(), d, dt_bias, softplus)


def value_major(v: Tensor, k: Tensor, cu_seqlens: Tensor, initial_state: Tensor | None) -> Tensor:
    """A new copy of the delta rule's initial states, as vLLM's [B,Hv,Dv,Dk]."""
    if initial_state is not None:
        return fresh(initial_state.mT)
    return v.new_zeros(len(cu_seqlens) - 1, *v.shape[1:], k.shape[-1], dtype=torch.float32)


@kernel("gated_delta_rule", dtypes=HALVES, overwrites=["v"], calls="chunk_gated_delta_rule or chunk_kda")
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> tuple[Tensor, Tensor]:
    require_tokens(cu_seqlens)
    require(not per_channel or q.shape[1] == v.shape[1], "chunk_kda has no heads that share q and k")
    with refusals("does not support head dimension larger than 256"):
        y, state = entry(f"{FLA}.kda.chunk_kda" if per_channel else f"{FLA}.chunk_gated_delta_rule")(
            *(each[None] for each in (q.contiguous(), k.contiguous(), v, g, beta)),
            scale=scale,
            initial_state=value_major(v, k, cu_seqlens, initial_state),
            output_final_state=True,
            cu_seqlens=fresh(cu_seqlens),  # vLLM remembers the chunks of a tensor that it has seen
            use_qk_l2norm_in_kernel=normalize_qk,
        )
    return y[0], state.mT


@kernel("gated_delta_step", calls="fused_recurrent_gated_delta_rule or fused_recurrent_kda")
def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> Any:
    require(
        not per_channel or q.shape[1:] == v.shape[1:], "fused_recurrent_kda takes q, k and v of one shape"
    )
    with conversion():  # the first slot stands for none
        pool = torch.cat([states.new_zeros(1, *states.mT.shape[1:]), states.mT]).contiguous()
        places = slots + 1
    name = "kda.fused_recurrent_kda" if per_channel else "fused_recurrent_gated_delta_rule"
    y, _ = entry(f"{FLA}.{name}")(
        *(each[None] for each in (q, k, v, g, beta)),
        scale=scale,
        initial_state=pool,
        inplace_final_state=True,
        cu_seqlens=row_numbers(q, extra=1),
        ssm_state_indices=places,
        use_qk_l2norm_in_kernel=normalize_qk,
    )
    return y[0], pool[1:].mT
