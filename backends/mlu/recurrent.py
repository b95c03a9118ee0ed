"""The gated delta rule and the causal convolution, which the vendor writes in Triton."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.layouts import dense, fresh, unit_last_stride
from .._shared.vendor_library import require
from .indices import int32, multiples
from .library import FLOATS, backend, find_triton


class _WithoutBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, reason: str, result: Tensor, *inputs: Tensor | None) -> Tensor:
        ctx.reason = reason
        return result.view_as(result)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise Unsupported(ctx.reason)


def without_backward(reason: str, result: Tensor, *inputs: Tensor | None) -> Any:
    """Declines a gradient that enters this result, for a kernel that otherwise has a backward."""
    return _WithoutBackward.apply(reason, result, *inputs)  # type: ignore[no-untyped-call]


def new_starts(cu_seqlens: Tensor) -> Tensor:
    """The library caches its chunks by the tensor's identity. So each step needs a new one, as in vLLM."""
    return fresh(int32(cu_seqlens))


def _require_head_sizes(k: Tensor, v: Tensor) -> None:
    require(max(k.shape[-1], v.shape[-1]) <= 128, "the delta rule takes head sizes up to 128")


@backend.kernel(
    "gated_delta_rule",
    dtypes=FLOATS,
    calls="triton_ops.chunk_gated_delta_rule or triton_ops.fused_recurrent_gated_delta_rule",
    reduced=["tf32"],
)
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
    _require_head_sizes(k, v)
    options = {"scale": scale, "output_final_state": True, "cu_seqlens": new_starts(cu_seqlens)}
    if q.dtype != torch.float32 and not normalize_qk and not per_channel:
        in_chunks = find_triton("chunk_gated_delta_rule")
        y, state = in_chunks(*(x[None] for x in (q, k, v, g, beta)), initial_state=initial_state, **options)
        return y[0], state
    y, state = find_triton("fused_recurrent_gated_delta_rule")(
        *(dense(x[None]) for x in (q, k, v)),
        **{"gk" if per_channel else "g": dense(g[None])},
        beta=dense(beta[None]),
        initial_state=dense(initial_state),
        use_qk_l2norm_in_kernel=normalize_qk,
        **options,
    )
    reason = "only the chunked kernel has a backward, and it lacks float32, normalize_qk and per_channel"
    return without_backward(reason, y[0], q, k, v, g, beta, initial_state), state


@backend.kernel("gated_delta_step", dtypes=FLOATS, calls="triton_ops.fused_recurrent_gated_delta_rule_fn")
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
) -> tuple[Tensor, Tensor]:
    step = find_triton("fused_recurrent_gated_delta_rule_fn")
    _require_head_sizes(k, v)
    # The kernel's states are [Dv,Dk], though its docstring says [Dk,Dv].
    pool = fresh(states.mT)
    y, _ = step(
        *(dense(x[None]) for x in (q, k, v, g, beta)),
        scale=scale,
        initial_state=pool,
        cu_seqlens=multiples(len(q) + 1, q),
        ssm_state_indices=int32(slots),
        use_qk_l2norm_in_kernel=normalize_qk,
    )
    return y[0], pool.mT


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    silu: bool,
    starts: Tensor,
    states: Tensor,
    slots: Tensor,
    resumes: bool,
) -> tuple[Tensor, Tensor]:
    convolve = find_triton("causal_conv1d_fn")
    require(weight.shape[1] <= 4, "causal_conv1d_fn takes filters of up to 4 taps")
    pool = fresh(states.mT).mT  # the channels must be innermost
    operands = unit_last_stride(x).T, unit_last_stride(weight), dense(bias)
    sequences = int32(starts), int32(slots), slots.new_full(slots.shape, resumes, dtype=torch.bool)
    # The kernel skips only the slot `null_block_id`, by default 0. It ignores `pad_slot_id` in the slots.
    y = convolve(*operands, pool, *sequences, activation="silu" if silu else None, null_block_id=-1)
    return y.T, pool


@backend.kernel("causal_conv1d", dtypes=FLOATS, backward=False, calls="triton_ops.causal_conv1d_fn")
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    count, (channels, taps) = len(cu_seqlens) - 1, weight.shape
    # The kernel leaves the state of an empty sequence alone.
    states = x.new_zeros(count, channels, taps - 1) if initial_state is None else initial_state
    return _convolve(
        x, weight, bias, silu, cu_seqlens, states, multiples(count, x), initial_state is not None
    )


@backend.kernel("causal_conv1d_step", dtypes=FLOATS, calls="triton_ops.causal_conv1d_fn")
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None, silu: bool
) -> tuple[Tensor, Tensor]:
    return _convolve(x, weight, bias, silu, multiples(len(x) + 1, x), states, slots, resumes=True)
