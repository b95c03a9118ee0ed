"""Megatron's attention. Its tensors are sequence first, and True in a mask hides a key."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from .config import transformer_config


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int] | None,
    mask: Tensor | None,
    sinks: Tensor | None = None,
) -> Tensor:
    from megatron.core.transformer.dot_product_attention import DotProductAttention

    batch, heads, seq_q, head_dim = q.shape
    if window is not None and causal:
        left, right = window
        window, causal = (left, 0 if right == -1 else min(right, 0)), False
    config = transformer_config(
        q.dtype,
        heads * head_dim,
        heads,
        num_query_groups=k.shape[1],
        window_size=window,
        softmax_type="vanilla" if sinks is None else "learnable",
    )
    mask_type, hidden = _masking(causal, mask, seq_q, k.shape[2], q.device)
    layer = DotProductAttention(config, 1, mask_type, "self", softmax_scale=scale)
    parameters = {} if sinks is None else {"softmax_offset": sinks}
    context: Tensor = functional_call(layer, parameters, (q.permute(2, 0, 1, 3), _keys(k), _keys(v), hidden))
    return context.view(seq_q, batch, heads, head_dim).permute(1, 2, 0, 3)


def self_attention(
    x: Tensor,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    heads: int,
    kv_heads: int,
    causal: bool,
    mask: Tensor | None,
    recompute: bool,
) -> Any:
    from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear
    from megatron.core.transformer.attention import SelfAttention, SelfAttentionSubmodules
    from megatron.core.transformer.dot_product_attention import DotProductAttention

    seq, _, hidden_size = x.shape
    config = transformer_config(
        x.dtype,
        hidden_size,
        heads,
        num_query_groups=kv_heads,
        kv_channels=out_weight.shape[1] // heads,
        recompute_granularity="selective" if recompute else None,
    )
    parts = SelfAttentionSubmodules(
        linear_qkv=ColumnParallelLinear, core_attention=DotProductAttention, linear_proj=RowParallelLinear
    )
    mask_type, hidden = _masking(causal, mask, seq, seq, x.device)
    parameters = {
        "linear_qkv.weight": qkv_weight,
        "linear_qkv.bias": qkv_bias,
        "linear_proj.weight": out_weight,
        "linear_proj.bias": out_bias,
    }
    return functional_call(SelfAttention(config, parts, 1, mask_type), parameters, (x, hidden))


def softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    from megatron.core.fusions.fused_softmax import FusedScaleMaskSoftmax
    from megatron.core.transformer.enums import AttnMaskType
    from megatron.core.transformer.utils import attention_mask_func

    layer = FusedScaleMaskSoftmax(
        input_in_fp16=x.dtype == torch.float16,
        input_in_bf16=x.dtype == torch.bfloat16,
        attn_mask_type=AttnMaskType.padding,
        scaled_masked_softmax_fusion=False,  # That kernel is Apex's.
        mask_func=attention_mask_func,
        softmax_in_fp32=True,
        scale=scale,
    )
    four_axes = (1, 1, x.shape[:-1].numel(), x.shape[-1])
    hidden = None if mask is None else ~mask.expand(x.shape).reshape(four_axes)
    probabilities: Tensor = layer(x.reshape(four_axes), hidden)
    return probabilities.reshape(x.shape)


def _masking(
    causal: bool, mask: Tensor | None, seq_q: int, seq_k: int, device: torch.device
) -> tuple[Any, Tensor | None]:
    """Megatron builds the causal mask itself only for square scores with no other mask."""
    from megatron.core.transformer.enums import AttnMaskType

    hidden = None if mask is None else ~mask
    if causal and (hidden is not None or seq_q != seq_k):
        future = torch.ones(1, 1, seq_q, seq_k, dtype=torch.bool, device=device).triu(seq_k - seq_q + 1)
        hidden = future if hidden is None else hidden | future
    return AttnMaskType.causal if causal else AttnMaskType.padding, hidden


def _keys(k: Tensor) -> Tensor:
    """Sequence first. Megatron views batch and heads as one axis; this copies only if they are not."""
    return k.flatten(0, 1).view(k.shape).permute(2, 0, 1, 3)
