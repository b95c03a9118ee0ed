"""MindSpeedDotProductAttention. The layer derives its own ALiBi slopes, so ours only switch them on."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._shared.ascend import fusion_attention
from .._shared.ascend.chips import require_chip
from .._shared.ascend.fusion_attention import Masking, Window
from .._shared.vendor_library import require
from .megatron_release import assume_known_megatron

LAYER = "mindspeed.core.transformer.flash_attention.alibi.adaptor.MindSpeedDotProductAttention"
MAX_HEAD_SIZE = 512
SLOPES = 2  # alibi_fusion_attn_type


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    v_dim: int | None = None,
) -> Tensor:
    masking = fusion_attention.dense(q, k, causal, window, mask)
    require(not masking.blind_rows, "the layer cannot ask its kernel to handle a query that sees no key")
    if alibi_slopes is not None:
        fusion_attention.check_alibi([(q.shape[2], k.shape[2])])
    layer = _layer(q, k, v, scale, masking, alibi_slopes is not None)
    y: Tensor = layer(*(each.permute(2, 0, 1, 3) for each in (q, k, v)), masking.mask)
    return torch.unflatten(y, 2, (q.shape[1], v.shape[3])).permute(1, 2, 0, 3)


def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    v_dim: int | None = None,
) -> Tensor:
    from megatron.core.packed_seq_params import PackedSeqParams

    alibi = alibi_slopes is not None
    masking = fusion_attention.packed(cu_seqlens_q, cu_seqlens_k, causal, window, alibi)
    # The layer hands these to the kernel as they are, and a leading 0 would be an empty sequence.
    ends = PackedSeqParams(qkv_format="thd", cu_seqlens_q=cu_seqlens_q[1:], cu_seqlens_kv=cu_seqlens_k[1:])
    y: Tensor = _layer(q, k, v, scale, masking, alibi)(q, k, v, masking.mask, packed_seq_params=ends)
    return y


def _layer(q: Tensor, k: Tensor, v: Tensor, scale: float, masking: Masking, alibi: bool) -> Any:
    from megatron.core.transformer.enums import AttnMaskType
    from megatron.core.transformer.transformer_config import TransformerConfig

    from mindspeed.core.transformer.flash_attention.alibi.adaptor import MindSpeedDotProductAttention

    require_chip("MindSpeedDotProductAttention")
    assume_known_megatron()
    fusion_attention.check_heads(q, v, MAX_HEAD_SIZE)
    config = TransformerConfig(
        num_layers=2,
        hidden_size=q.shape[1] * q.shape[-1],
        num_attention_heads=q.shape[1],
        num_query_groups=k.shape[1],
        kv_channels=q.shape[-1],
        attention_dropout=0.0,
        params_dtype=q.dtype,
    )
    config.use_flash_attn = config.use_fusion_attn_v2 = True
    config.alibi_fusion_attn_type = SLOPES if alibi else None
    config.sparse_mode = masking.mode
    config.pre_tockens, config.next_tockens = masking.before, masking.after
    # Built directly, the layer makes no mask of its own, whatever this type says: it gets ours.
    mask_type = AttnMaskType.no_mask if masking.mask is None else AttnMaskType.arbitrary
    return MindSpeedDotProductAttention(config, 1, mask_type, "self", softmax_scale=scale)
