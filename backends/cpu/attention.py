"""The attention ops, on scaled_dot_product_attention wherever it has the option."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kconform import called

from .._shared.sdpa_conversion import Window, query_positions, score_bias, sdpa_arguments, visible_keys


def attention(q: Tensor, k: Tensor, v: Tensor, softcap: float | None = None, **options: Any) -> Tensor:
    if softcap is not None:
        called("torch.matmul, tanh and softmax", composed=True)
        return _softcapped(q, k, v, softcap, **options)
    called("torch.nn.functional.scaled_dot_product_attention")
    return F.scaled_dot_product_attention(**sdpa_arguments(q, k, v, **options))


def _softcapped(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    softcap: float,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    position: Tensor | None = None,
) -> Tensor:
    position = query_positions(q, k) if position is None else position
    wide = torch.promote_types(q.dtype, torch.float32)
    k, v = (each.to(wide).repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = softcap * torch.tanh(q.to(wide) @ k.mT * (scale / softcap))
    if (added := score_bias(position, k.shape[2], alibi_slopes, bias)) is not None:
        scores = scores + added
    if (visible := visible_keys(position, k.shape[2], causal, window, mask)) is None:
        return (scores.softmax(-1) @ v).to(q.dtype)
    sees_any = visible.any(-1, keepdim=True)
    return (scores.masked_fill(sees_any & ~visible, -math.inf).softmax(-1) * sees_any @ v).to(q.dtype)


def attention_varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Tensor:
    def sequences(packed: Tensor, boundaries: Tensor) -> tuple[Tensor, ...]:
        return packed.transpose(0, 1)[None].split_with_sizes(boundaries.diff().tolist(), 2)

    parts = zip(
        sequences(q, cu_seqlens_q), sequences(k, cu_seqlens_k), sequences(v, cu_seqlens_k), strict=True
    )
    return torch.cat([attention(*part, **options) for part in parts], 2)[0].transpose(0, 1)


def paged_attention(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, **options: Any
) -> Tensor:
    lengths = seq_lens[:, None, None, None]
    used = torch.arange(block_table.shape[1] * k_cache.shape[1], device=q.device) < lengths
    k, v = (
        cache[block_table].flatten(1, 2).transpose(1, 2).masked_fill(~used.mT, 0)
        for cache in (k_cache, v_cache)
    )
    return attention(q[:, :, None], k, v, mask=used, position=lengths - 1, **options)[:, :, 0]


def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    kept = slots >= 0
    block, row = slots[kept] // k_cache.shape[1], slots[kept] % k_cache.shape[1]
    k_cache[block, row] = k[kept]
    v_cache[block, row] = v[kept]
    return k_cache, v_cache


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
) -> tuple[Tensor, Tensor]:
    seq, batch, _ = x.shape
    group, head_dim = heads // kv_heads, out_weight.shape[1] // heads
    mixed = F.linear(x, qkv_weight, qkv_bias).view(seq, batch, kv_heads, group + 2, head_dim)
    q = mixed[..., :group, :].reshape(seq, batch, heads, head_dim)
    q, k, v = (each.permute(1, 2, 0, 3) for each in (q, mixed[..., group, :], mixed[..., group + 1, :]))
    options: dict[str, Any] = {"scale": head_dim**-0.5, "causal": causal, "mask": mask}
    context = (
        checkpoint(attention, q, k, v, use_reentrant=False, **options)
        if recompute
        else attention(q, k, v, **options)
    )
    return F.linear(context.permute(2, 0, 1, 3).reshape(seq, batch, heads * head_dim), out_weight), out_bias
