"""Attention, norms, activations and products."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import MICROSOFT, like, run
from .base import DTYPES, backend


@backend.kernel("attention", dtypes=DTYPES, backward=False)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    softcap: float | None,
    mask: Tensor | None,
    bias: Tensor | None,
    v_dim: int | None = None,
) -> Tensor:
    seq_q, seq_k = q.shape[2], k.shape[2]
    if causal and seq_q != seq_k:  # ONNX puts the diagonal at the top left.
        past = torch.ones(1, 1, seq_q, seq_k, dtype=torch.bool, device=q.device).tril(seq_k - seq_q)
        mask, causal = past if mask is None else mask & past, False
    if bias is not None:  # One input serves for both.
        mask = bias if mask is None else torch.where(mask, bias, -torch.inf)
    if mask is not None:  # Only batch and heads may broadcast.
        mask = mask.expand(-1, -1, seq_q, seq_k)
    y = q.new_full((*q.shape[:3], v_dim or q.shape[3]), torch.nan)
    run("Attention", [q, k, v, mask], [y], scale=scale, is_causal=int(causal), softcap=float(softcap or 0))
    return y


@backend.kernel("kv_cache_write", dtypes=DTYPES, backward=False, composed=True)
def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    kept = slots != -1  # To ScatterND, -1 is the last slot.
    places = torch.stack([slots[kept] // k_cache.shape[1], slots[kept] % k_cache.shape[1]], 1)

    def written(rows: Tensor, cache: Tensor, scale: Tensor | None) -> Tensor:
        if scale is not None:
            codes = rows.new_empty(rows.shape, dtype=cache.dtype)
            zero = rows.new_zeros((), dtype=torch.uint8).view(cache.dtype)
            # Its CPU kernels take a float32 scale only beside float32 data.
            run("QuantizeLinear", [rows.float(), scale, zero], [codes], saturate=1)
            # As bytes, since ScatterND takes no float8.
            return written(codes.view(torch.uint8), cache.view(torch.uint8), None).view(cache.dtype)
        run("ScatterND", [cache, places, rows], [updated := cache.new_empty(cache.shape)])
        return updated

    return written(k[kept], k_cache, k_scale), written(v[kept], v_cache, v_scale)


@backend.kernel("rope", dtypes=DTYPES, backward=False)
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    if cos.dtype != x.dtype:
        raise Unsupported("the tables must have the input's dtype")
    batch, _, heads, _ = x.shape
    y = like(x)
    run(
        "RotaryEmbedding",
        [x.flatten(2), cos.expand(batch, -1, -1), sin.expand(batch, -1, -1)],
        [y.flatten(2)],
        interleaved=int(interleaved),
        num_heads=heads,
        rotary_embedding_dim=2 * cos.shape[-1],
    )
    return y


@backend.kernel("rms_norm", dtypes=DTYPES, backward=False)
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    run("RMSNormalization", [x, weight], [y := like(x)], epsilon=float(eps))
    return y


@backend.kernel("layer_norm", dtypes=DTYPES, backward=False)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    run("LayerNormalization", [x, weight, bias], [y := like(x)], epsilon=float(eps))
    return y


@backend.kernel("add_rms_norm", dtypes=DTYPES, backward=False)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    y, total = like(x), like(x)
    inputs = [x.flatten(0, -2), residual.flatten(0, -2), weight]
    outputs = [y.flatten(0, -2), None, None, total.flatten(0, -2)]
    run("SkipSimplifiedLayerNormalization", inputs, outputs, MICROSOFT, epsilon=float(eps))
    return y, total


@backend.kernel("softmax", backward=False)
def softmax(x: Tensor) -> Tensor:
    run("Softmax", [x], [y := like(x)])
    return y


@backend.kernel("activation", dtypes=DTYPES, backward=False)
def activation(x: Tensor, kind: str) -> Tensor:
    y = like(x)
    if kind == "relu":
        run("Relu", [x], [y])
    elif kind == "silu":
        run("QuickGelu", [x], [y], MICROSOFT, alpha=1.0)  # x * sigmoid(alpha * x)
    else:
        run("Gelu", [x], [y], approximate={"gelu": "none", "gelu_tanh": "tanh"}[kind])
    return y


@backend.kernel("linear", backward=False)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = x.new_full((*x.shape[:-1], len(weight)), torch.nan)
    run("Gemm", [x.flatten(0, -2), weight, bias], [y.flatten(0, -2)], transB=1)
    return y
