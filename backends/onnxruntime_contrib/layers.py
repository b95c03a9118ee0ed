"""Norms and rotary embeddings."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import MICROSOFT, like, run
from ..onnxruntime.base import DTYPES
from ..onnxruntime.layers import rms_norm
from .base import backend


@backend.kernel("rope", dtypes=DTYPES, backward=False)
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    if cos.dtype != x.dtype:
        raise Unsupported("the tables must have the input's dtype")
    tables, seq, pairs = cos.shape
    rows = torch.arange(tables * seq, device=x.device).view(tables, seq).expand(len(x), seq)
    y = like(x)
    run(
        "RotaryEmbedding",
        [x.flatten(2), rows, cos.flatten(0, 1), sin.flatten(0, 1)],
        [y.flatten(2)],
        MICROSOFT,
        interleaved=int(interleaved),
        num_heads=x.shape[2],
        rotary_embedding_dim=2 * pairs,
    )
    return y


@backend.kernel("qk_norm_rope", dtypes=DTYPES, backward=False, composed=True)
def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
    interleaved: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Two operators, since the fused RMSNormRotary has no kernel for the CPU."""

    def prepared(x: Tensor, weight: Tensor) -> Tensor:
        return rope(rms_norm(x, weight, eps)[None], cos[None], sin[None], interleaved)[0]

    q, k, v = qkv.unflatten(1, (-1, len(q_weight))).split_with_sizes([heads, kv_heads, kv_heads], 1)
    return prepared(q, q_weight), prepared(k, k_weight), v


@backend.kernel("layer_norm", dtypes=DTYPES, backward=False)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    rows, y = x.flatten(0, -2), like(x)
    inputs = [rows, torch.zeros_like(rows), weight, bias]
    run("SkipLayerNormalization", inputs, [y.flatten(0, -2)], MICROSOFT, epsilon=float(eps))
    return y
