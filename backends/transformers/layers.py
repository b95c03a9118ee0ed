"""Norms, activations and rotary embeddings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from kconform import Unsupported, called

from .._shared.vendor_library import import_library
from .base import backend, modeling

# Its norms and angles are float32 whatever the input.
DTYPES = ("float16", "bfloat16", "float32")
_ACTIVATIONS = {"relu": "relu", "silu": "silu", "gelu": "gelu", "gelu_tanh": "gelu_pytorch_tanh"}


def _of_model(model: str, name: str) -> Any:
    called(f"transformers {model}.{name}", composed=True)
    return getattr(modeling(model), name)


@backend.kernel("rms_norm", dtypes=DTYPES)
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    if weight_offset not in (0, 1):
        raise Unsupported("transformers' norms have a gain of weight, or of 1 + weight")
    norm = _of_model("gemma3", "Gemma3RMSNorm") if weight_offset else _of_model("qwen3", "Qwen3RMSNorm")
    y: Tensor = functional_call(norm(len(weight), eps), {"weight": weight}, (x,))
    return y


@backend.kernel("activation")
def activation(
    x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float, offset: float, squared: bool
) -> Any:
    name = "relu2" if squared else _ACTIVATIONS[kind]
    # The gates are methods of the experts' layers, and read only these attributes.
    layer = SimpleNamespace(
        act_fn=import_library("transformers.activations").ACT2FN[name], limit=limit or math.inf, alpha=alpha
    )
    if offset == 1:
        interleaved = torch.stack(x.chunk(2, -1), -1).flatten(-2)
        return _of_model("gpt_oss", "GptOssExperts")._apply_gate(layer, interleaved)
    if offset or alpha != 1:
        raise Unsupported("transformers has alpha and an offset only in gpt-oss's gate, whose offset is 1")
    if limit:
        return _of_model("deepseek_v4", "DeepseekV4Experts")._apply_gate(layer, x)
    called(f"transformers ACT2FN[{name!r}]", composed=True)
    if gated:
        return import_library("transformers.integrations.moe")._default_apply_gate(layer, x)
    return layer.act_fn(x)


def _turn(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Any:
    """q and k are [B,S,H,D]. Qwen3 turns every channel, and GLM's two models turn the first ones."""
    model = "glm4" if interleaved else "qwen3" if 2 * cos.shape[-1] == q.shape[-1] else "glm4_moe"
    cos, sin = (torch.cat([table, table], -1) for table in (cos, sin))
    return _of_model(model, "apply_rotary_pos_emb")(q, k, cos, sin, unsqueeze_dim=2)


@backend.kernel("rope")
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Any:
    if cos.dtype != x.dtype:
        raise Unsupported("the tables must have the input's dtype")
    return _turn(x, x[:, :, :0], cos, sin, interleaved)[0]


@backend.kernel("qk_norm_rope", dtypes=DTYPES)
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
    """The steps that Qwen3's attention takes after its projections."""
    q, k, v = qkv.unflatten(1, (-1, len(q_weight))).split_with_sizes([heads, kv_heads, kv_heads], 1)
    q, k = rms_norm(q, q_weight, eps), rms_norm(k, k_weight, eps)
    q, k = _turn(q[None], k[None], cos[None], sin[None], interleaved)
    return q[0], k[0], v


@backend.kernel("rope_table", dtypes=DTYPES)
def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Mapping[str, Any] | None,
    sections: Sequence[int] | None,
    interleaved_sections: bool,
) -> tuple[Tensor, Tensor]:
    parameters = {"rope_type": "default", "rope_theta": base, **(scaling or {})}
    model, config, layer = "qwen3", "Qwen3Config", "Qwen3RotaryEmbedding"
    if sections:
        parameters["mrope_section"] = list(sections)
        model, config, layer = "qwen2_vl", "Qwen2VLTextConfig", "Qwen2VLRotaryEmbedding"
    if interleaved_sections:
        model, config, layer = "qwen3_vl", "Qwen3VLTextConfig", "Qwen3VLTextRotaryEmbedding"
    settings = getattr(import_library("transformers"), config)(
        hidden_size=dim,
        num_attention_heads=1,
        num_key_value_heads=1,
        head_dim=dim,
        rope_parameters=parameters,
    )
    embedding = _of_model(model, layer)(settings).to(positions.device)
    # The first argument gives only the dtype and the device.
    cos, sin = embedding(positions.new_empty(0, dtype=dtype), positions.unsqueeze(-2))
    return cos[0, :, : dim // 2], sin[0, :, : dim // 2]
