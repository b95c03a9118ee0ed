"""Norms, activations and embeddings."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called

from .._shared.layouts import dense_rows, unit_last_stride
from .._shared.vendor_library import refusals, require
from .._shared.vllm_releases import OPS, entry, ops, reads_strides, require_recent
from .base import kernel

FLA = "vllm.third_party.flash_linear_attention.ops"
MAMBA = "vllm.model_executor.layers.mamba.ops"
_WIDEST_ROW = "feature dim >= 64KB"
_GATED = {"silu": "silu_and_mul", "gelu": "gelu_and_mul", "gelu_tanh": "gelu_tanh_and_mul"}


@kernel("rms_norm", calls="rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    called(f"{OPS}.rms_norm")
    rows = x if x.dim() <= 4 else x.flatten(0, -4)
    out = x.new_empty(rows.shape)
    ops().rms_norm(out, rows if reads_strides() else rows.contiguous(), weight.contiguous(), eps)
    return out.view(x.shape)


@kernel("add_rms_norm", overwrites=["x", "residual"], calls="fused_add_rms_norm")
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    called(f"{OPS}.fused_add_rms_norm")
    rows = dense_rows(x.flatten(0, -2)) if reads_strides() else x.flatten(0, -2).contiguous()
    total = unit_last_stride(residual.flatten(0, -2).contiguous())
    ops().fused_add_rms_norm(rows, total, weight.contiguous(), eps)
    return rows.view(x.shape), total.view(x.shape)


@kernel("layer_norm", calls="layernorm_fn")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    with refusals(_WIDEST_ROW):
        return entry(f"{FLA}.layernorm_guard.layernorm_fn")(x, weight, bias, eps=eps)


@kernel("gated_rms_norm", calls="rms_norm_gated or rmsnorm_fn")
def gated_rms_norm(
    x: Tensor,
    gate: Tensor,
    weight: Tensor,
    eps: float,
    gate_first: bool = False,
    group_size: int | None = None,
) -> Any:
    # Mamba-2's layers gate first, and the delta rule's layers last. Each has a kernel of its own.
    name = f"{MAMBA}.layernorm_gated.rms_norm_gated" if gate_first else f"{FLA}.layernorm_guard.rmsnorm_fn"
    with refusals(_WIDEST_ROW):
        return entry(name)(x, weight, None, gate, eps, group_size, norm_before_gate=not gate_first)


def activate(name: str, x: Tensor, gated: bool, *settings: float) -> Tensor:
    called(f"torch.ops._C.{name}")
    out = x.new_empty(*x.shape[:-1], x.shape[-1] // (2 if gated else 1))
    getattr(torch.ops._C, name)(out, x.contiguous(), *settings)
    return out


@kernel(
    "activation",
    calls="silu_and_mul, silu_and_mul_with_clamp, gelu_and_mul, gelu_tanh_and_mul, fatrelu_and_mul, "
    "gelu_new or relu_squared",
)
def activation(
    x: Tensor,
    kind: str,
    gated: bool = False,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    squared: bool = False,
) -> Tensor:
    if (limit, alpha, offset) != (None, 1, 0):
        require_recent()
        return activate(
            "silu_and_mul_with_clamp", x, True, math.inf if limit is None else limit, alpha, offset
        )
    if kind == "relu":
        require(gated != squared, "vLLM has kernels for relu with a gate, or squared")
        require_recent()
        return activate("fatrelu_and_mul", x, True, 0.0) if gated else activate("relu_squared", x, False)
    require(gated or kind == "gelu_tanh", f"vLLM has a kernel for {kind} only with a gate")
    return activate(_GATED[kind] if gated else "gelu_new", x, gated)


@kernel("embedding", calls="vocab_parallel_embedding")
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    size = len(weight)  # one rank holds the whole vocabulary, and no tokens were added
    rows: Tensor = entry(f"{OPS}.vocab_parallel_embedding")(
        ids.flatten().contiguous(), weight.contiguous(), 0, size, 0, size, size
    )
    return rows.view(*ids.shape, weight.shape[1])


@kernel("linear", calls="onednn_mm")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    raise Unsupported("on a GPU, vLLM leaves this product to torch")
