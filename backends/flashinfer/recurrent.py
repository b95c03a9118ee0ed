"""The gated delta rule, Mamba-2's step and the causal convolution."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.flash_attention import capability
from .._shared.layouts import aligned, dense, dense_rows, fresh
from .._shared.vendor_library import require
from .base import kernel


@kernel("gated_delta_rule", "chunk_gated_delta_rule")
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
) -> tuple[Tensor, Tensor]:
    import flashinfer

    require(capability() >= 90, "the delta rule needs compute capability 9.0")
    require(k.shape[-1] == v.shape[-1] == 128, "the delta rule takes keys and values of 128 channels")
    with conversion():  # it takes the decay, not its logarithm
        decay = g.exp()
    # Its state has the values' axis first.
    y, state = flashinfer.chunk_gated_delta_rule(
        *map(aligned, (q, k, v, decay, beta.float())),
        scale=scale,
        initial_state=None if initial_state is None else aligned(initial_state.mT),
        output_final_state=True,
        cu_seqlens=dense(cu_seqlens.long()),
        use_qk_l2norm_in_kernel=normalize_qk,
    )
    return y, state.mT


@kernel("ssm_step", "mamba.selective_state_update")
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
    from flashinfer.mamba import selective_state_update

    heads, head_size, state_size = states.shape[1:]
    require(head_size in (64, 128), "the step takes heads of 64 or 128 channels")
    require(state_size in (64, 96, 128, 256), "the step takes states of 64, 96, 128 or 256 channels")

    def per_channel(per_head: Tensor) -> Tensor:
        """The kernel checks for the stride 0, and wants one dtype for the step, its bias and d."""
        return aligned(per_head.float())[..., None].expand(*per_head.shape, head_size)

    states = aligned(states)
    y = selective_state_update(
        states,
        aligned(x),
        per_channel(dt),
        per_channel(a)[..., None].expand(heads, head_size, state_size),
        aligned(b),
        aligned(c),
        per_channel(torch.zeros_like(a) if d is None else d),
        dt_bias=None if dt_bias is None else per_channel(dt_bias),
        dt_softplus=softplus,
        state_batch_indices=dense(slots),
    )
    return y, states


def _convolution(name: str, weight: Tensor, silu: bool) -> Any:
    from flashinfer import mamba

    require(hasattr(mamba, name), "this release of FlashInfer has no causal convolution")
    require(capability() in (100, 103), "the causal convolution needs compute capability 10.0 or 10.3")
    require(weight.shape[1] == 4 and silu, "the causal convolution has four taps, and always ends in SiLU")
    return getattr(mamba, name)


@kernel("causal_conv1d", "mamba.causal_conv1d_fn", ("bfloat16",))
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    silu: bool = False,
) -> tuple[Tensor, Tensor]:
    convolve, count = _convolution("causal_conv1d_fn", weight, silu), len(cu_seqlens) - 1
    states = x.new_zeros(count, len(weight), 3) if initial_state is None else fresh(initial_state)
    slots = torch.arange(count, dtype=torch.int32, device=x.device)
    resumed = None if initial_state is None else torch.ones_like(slots, dtype=torch.bool)
    return convolve(
        dense_rows(x), dense(weight), states, dense(cu_seqlens), slots, resumed, bias=dense(bias)
    ), states


@kernel("causal_conv1d_step", "mamba.causal_conv1d_update", ("bfloat16",))
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None = None, silu: bool = False
) -> tuple[Tensor, Tensor]:
    update = _convolution("causal_conv1d_update", weight, silu)
    states = states if 1 in states.stride()[1:] else fresh(states)
    return update(dense_rows(x), dense(weight), states, dense(slots), bias=dense(bias)), states
