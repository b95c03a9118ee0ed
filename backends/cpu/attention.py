"""The attention ops, on scaled_dot_product_attention wherever it has the option."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend
from torch.utils.checkpoint import checkpoint

from kconform import called

from .._shared.sdpa_conversion import Window, query_positions, score_bias, sdpa_arguments, visible_keys
from .base import refuse_graphs

Result = Tensor | tuple[Tensor, Tensor]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
    **options: Any,
) -> Result:
    if softcap is None and sinks is None:
        if not return_lse:
            arguments = sdpa_arguments(q, k, v, **options)
            called("torch.nn.functional.scaled_dot_product_attention" + _choice(arguments))
            return F.scaled_dot_product_attention(**arguments)
        if q.device.type == "cpu" and v.shape[3] == q.shape[3] and q.numel() and k.numel():
            called("torch.ops.aten._scaled_dot_product_flash_attention_for_cpu")
            return _flash_with_lse(**sdpa_arguments(q, k, v, **options))
    called("torch.matmul and softmax" if softcap is None else "torch.matmul, tanh and softmax", composed=True)
    return _step_by_step(q, k, v, softcap, sinks, return_lse, **options)


def _choice(arguments: dict[str, Any]) -> str:
    """On CUDA, torch picks one of four kernels."""
    if not arguments["query"].is_cuda or torch.compiler.is_compiling():
        return ""
    return f" ({SDPBackend(torch._fused_sdp_choice(**arguments)).name})"


def _flash_with_lse(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    enable_gqa: bool = False,
) -> tuple[Tensor, Tensor]:
    """The kernel behind scaled_dot_product_attention, which drops its second result."""
    if enable_gqa:  # Not every release shares heads inside this kernel.
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value))
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill(~attn_mask, -math.inf)
    operands = (each if each.stride(3) == 1 else each.contiguous() for each in (query, key, value))
    y, lse = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        *operands, is_causal=is_causal, attn_mask=attn_mask, scale=scale
    )
    lse = lse.detach().float()
    # It gives 0 for a query that sees no key.
    return y, lse if attn_mask is None else lse.masked_fill(attn_mask.isneginf().all(-1), -math.inf)


def _step_by_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    softcap: float | None,
    sinks: Tensor | None,
    return_lse: bool,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    position: Tensor | None = None,
) -> Result:
    position = query_positions(q, k) if position is None else position
    wide, keys = torch.promote_types(q.dtype, torch.float32), k.shape[2]
    k, v = (each.to(wide).repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    products = q.to(wide) @ k.mT
    scores = products * scale if softcap is None else softcap * torch.tanh(products * (scale / softcap))
    if (added := score_bias(position, keys, alibi_slopes, bias)) is not None:
        scores = scores + added
    if (visible := visible_keys(position, keys, causal, window, mask)) is not None:
        scores = scores.masked_fill(~visible, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.to(wide)[:, None, None].expand(*scores.shape[:3], 1)], -1)
        weights = scores.softmax(-1)[..., :keys]
    elif visible is not None:
        sees_any = visible.any(-1, keepdim=True)
        weights = scores.masked_fill(~sees_any, 0).softmax(-1) * sees_any
    else:
        weights = scores.softmax(-1)
    y = (weights @ v).to(q.dtype)
    return (y, scores.detach().logsumexp(-1).float()) if return_lse else y


def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
    **options: Any,
) -> Result:
    def sequences(packed: Tensor, boundaries: Tensor) -> tuple[Tensor, ...]:
        return packed.transpose(0, 1)[None].split_with_sizes(boundaries.diff().tolist(), 2)

    def joined(parts: Any) -> Tensor:
        return torch.cat(parts, 2)[0].transpose(0, 1)

    refuse_graphs(q)
    parts = zip(
        sequences(q, cu_seqlens_q), sequences(k, cu_seqlens_k), sequences(v, cu_seqlens_k), strict=True
    )
    results = [attention(*part, sinks=sinks, return_lse=return_lse, **options) for part in parts]
    if not return_lse:
        return joined(results)
    y, lse = zip(*results, strict=True)
    return joined(y), joined(lse)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    **options: Any,
) -> Result:
    lengths = seq_lens[:, None, None, None]
    used = torch.arange(block_table.shape[1] * k_cache.shape[1], device=q.device) < lengths
    k, v = (
        read_pages(cache, block_table, scale, q.dtype).transpose(1, 2).masked_fill(~used.mT, 0)
        for cache, scale in ((k_cache, k_scale), (v_cache, v_scale))
    )
    result = attention(
        q[:, :, None], k, v, sinks=sinks, return_lse=return_lse, mask=used, position=lengths - 1, **options
    )
    return result[:, :, 0] if isinstance(result, Tensor) else (result[0][:, :, 0], result[1][:, :, 0])


def read_pages(cache: Tensor, block_table: Tensor, scale: Tensor | None, dtype: torch.dtype) -> Tensor:
    """[B,S,H,D] in `dtype`. With a scale, the cache holds codes."""
    if scale is None:
        return cache[block_table].flatten(1, 2)
    # As bytes, since few devices index float8.
    codes = cache.view(torch.uint8)[block_table].flatten(1, 2).view(cache.dtype)
    return (codes.to(torch.promote_types(dtype, torch.float32)) * scale).to(dtype)


def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    refuse_graphs(slots)
    kept = slots >= 0
    block, row = slots[kept] // k_cache.shape[1], slots[kept] % k_cache.shape[1]
    for new, cache, scale in ((k, k_cache, k_scale), (v, v_cache, v_scale)):
        if scale is None:
            cache[block, row] = new[kept]
        else:
            largest = torch.finfo(cache.dtype).max
            codes = (new[kept].float() / scale).clamp(-largest, largest).to(cache.dtype)
            cache.view(torch.uint8)[block, row] = codes.view(torch.uint8)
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
    context: Any = (
        checkpoint(attention, q, k, v, use_reentrant=False, preserve_rng_state=False, **options)
        if recompute
        else attention(q, k, v, **options)
    )
    return F.linear(context.permute(2, 0, 1, 3).reshape(seq, batch, heads * head_dim), out_weight), out_bias
