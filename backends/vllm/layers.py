"""Norms, rotary, gated activations and routing."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import called

from .._shared.layouts import dense_rows, sliced, unit_last_stride
from .._shared.vendor_library import refusals, require, takes
from .._shared.vllm_releases import FLOATS, OPS, ops, reads_strides
from .base import backend

GATED = {"silu": "silu_and_mul", "gelu": "gelu_and_mul", "gelu_tanh": "gelu_tanh_and_mul"}


@backend.kernel("rms_norm", dtypes=FLOATS, backward=False, calls=f"{OPS}.rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows = x if x.dim() <= 4 else x.flatten(0, -4)
    out = x.new_empty(rows.shape)
    ops().rms_norm(out, rows if reads_strides() else rows.contiguous(), weight.contiguous(), eps)
    return out.view(x.shape)


@backend.kernel(
    "add_rms_norm",
    dtypes=FLOATS,
    backward=False,
    overwrites=["x", "residual"],
    calls=f"{OPS}.fused_add_rms_norm",
)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    rows = dense_rows(x.flatten(0, -2)) if reads_strides() else x.flatten(0, -2).contiguous()
    total = residual.flatten(0, -2).contiguous()
    ops().fused_add_rms_norm(rows, total, weight.contiguous(), eps)
    return rows.view(x.shape), total.view(x.shape)


@backend.kernel("rope", dtypes=FLOATS, backward=False, overwrites=["x"], calls=f"{OPS}.rotary_embedding")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    batch, length, _, head_size = x.shape
    table = torch.cat([cos, sin], dim=-1).flatten(0, 1).contiguous()
    positions = torch.arange(len(table), device=x.device).repeat(batch if len(cos) == 1 else 1)
    if reads_strides():
        query, key = unit_last_stride(x.flatten(0, 1)), None
    else:  # these releases want the heads joined, and a key
        query, key = sliced(x.flatten(0, 1).flatten(1)), x.new_zeros(batch * length, head_size)
    # Older kernels read the table in the query's dtype, and say so.
    with refusals(*(["expected scalar type"] if table.dtype != x.dtype else [])):
        ops().rotary_embedding(positions, query, key, head_size, table, not interleaved)
    return query.view(x.shape)


@backend.kernel("activation", dtypes=FLOATS, backward=False)
def activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    require(kind != "relu", "vLLM has no relu kernel")
    require(gated or kind == "gelu_tanh", f"vLLM has a kernel for {kind} only with a gate")
    name = GATED[kind] if gated else "gelu_new"
    called(f"torch.ops._C.{name}")
    out = x.new_empty(*x.shape[:-1], x.shape[-1] // (2 if gated else 1))
    getattr(torch.ops._C, name)(out, x.contiguous())
    return out


@backend.kernel("moe_topk", dtypes=FLOATS, calls=f"{OPS}.topk_softmax")
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    topk_softmax = ops().topk_softmax
    weights = logits.new_empty(len(logits), k, dtype=torch.float32)
    ids, scratch = (torch.empty_like(weights, dtype=torch.int32) for _ in range(2))
    if takes(topk_softmax, "renormalize"):
        topk_softmax(weights, ids, scratch, logits.contiguous(), renormalize)
    else:  # the same releases take float32 logits only
        require(not renormalize, "this vLLM's topk_softmax cannot renormalise")
        topk_softmax(weights, ids, scratch, logits.float().contiguous())
    return weights, ids
