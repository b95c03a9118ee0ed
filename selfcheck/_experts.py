"""Routing and quantisation, in float32."""

from __future__ import annotations

import torch
from torch import Tensor

from ._arithmetic import EXACT, Arithmetic
from ._layers import softmax


def moe_topk(
    logits: Tensor, k: int, renormalize: bool = False, ops: Arithmetic = EXACT
) -> tuple[Tensor, Tensor]:
    return best_of(softmax(logits.float(), ops=ops), k, renormalize, ops)


def best_of(scores: Tensor, k: int, renormalize: bool, ops: Arithmetic = EXACT) -> tuple[Tensor, Tensor]:
    weights, ids = scores.float().topk(k)
    return weights * ops.reciprocal(ops.sum(weights)) if renormalize else weights, ids.int()


def largest_code(to: torch.dtype) -> float:
    return 127.0 if to == torch.int8 else 448.0


def row_scales(x: Tensor, to: torch.dtype) -> Tensor:
    """[...,1], and 1 for a row of zeros."""
    peak = x.float().abs().amax(-1, keepdim=True)
    return (peak / largest_code(to)).masked_fill(peak == 0, 1)


def encode(scaled: Tensor, to: torch.dtype) -> Tensor:
    scaled = scaled.clamp(-largest_code(to), largest_code(to))
    return (scaled.round() if to == torch.int8 else scaled).to(to)


def quantize(x: Tensor, to: torch.dtype, ops: Arithmetic = EXACT) -> tuple[Tensor, Tensor]:
    scale = row_scales(x, to)
    return encode(x.float() * ops.reciprocal(scale), to), scale[..., 0]


def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    ops: Arithmetic = EXACT,
) -> Tensor:
    y = ops.matmul(x.float(), weight.float().T) * (x_scale[:, None] * weight_scale)
    return (y if bias is None else y + bias).to(out_dtype)
