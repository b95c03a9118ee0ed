"""Prefill attention, decode attention and the cache write. Caches are [blocks,Hkv,block,D]."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.flash_attention import Window, window_size
from .._shared.layouts import dense, dense_rows, lengths_of, packed, unpacked
from .._shared.vendor_library import require
from .library import FLOATS, backend, find, int32, is_recent

ALIBI = "ALiBi adds -slope * |p - j|, as FlashAttention does"
NO_KEYS = "a query that sees no key gives zeros"


def _prefill(
    tensors: tuple[Tensor, Tensor, Tensor],
    cu_seqlens: tuple[Tensor, Tensor] | tuple[None, None],
    lengths: list[tuple[int, int]],
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """`lengths` holds each sequence's numbers of queries and of keys."""
    flash_attention = find("flash_attention")
    q = tensors[0]
    left, right = window_size(window)
    reach = 0 if causal else right
    if (causal or window) and any(queries != keys for queries, keys in lengths):
        assume("with unequal lengths, the last query lines up with the last key")
    if any(queries and (not keys or 0 <= reach < queries - keys) for queries, keys in lengths):
        assume(NO_KEYS)
    if alibi_slopes is not None:
        assume(ALIBI)
    if q.shape[-1] > 256:
        assume("flash_attention takes head sizes above 256")
    most = [max((pair[side] for pair in lengths), default=0) for side in (0, 1)]
    out = q.new_empty(q.shape)
    flash_attention(*tensors, out, *cu_seqlens, dense(alibi_slopes), bias, *most, scale, causal, left, right)
    return out


@backend.kernel("attention", dtypes=FLOATS, backward=False)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if bias is not None:
        bias = bias.expand(*q.shape[:3], k.shape[2]).contiguous()
    rest = ([(q.shape[2], k.shape[2])], scale, causal, window, alibi_slopes, bias)
    if is_recent():
        queries, keys, values = (each.transpose(1, 2).contiguous() for each in (q, k, v))
        return _prefill((queries, keys, values), (None, None), *rest).transpose(1, 2)
    # Earlier releases document packed sequences only.
    (queries, q_starts), (keys, k_starts), (values, _) = map(packed, (q, k, v))
    tensors = dense_rows(queries), dense_rows(keys), dense_rows(values)
    return unpacked(_prefill(tensors, (q_starts, k_starts), *rest), q)


@backend.kernel("attention_varlen", dtypes=FLOATS, backward=False)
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
) -> Tensor:
    lengths = list(zip(lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k), strict=True))
    tensors = dense_rows(q), dense_rows(k), dense_rows(v)
    starts = int32(cu_seqlens_q), int32(cu_seqlens_k)
    return _prefill(tensors, starts, lengths, scale, causal, window, alibi_slopes, None)


def _heads_first(cache: Tensor) -> Tensor:
    return cache.transpose(1, 2).contiguous()


@backend.kernel("paged_attention", dtypes=FLOATS)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
) -> Tensor:
    decode = find("single_query_cached_kv_attn")
    _, block_size, kv_heads, _ = k_cache.shape
    largest_group = 256 if q.dtype == torch.bfloat16 else 128
    require(block_size in (1, 2, 4, 8, 16, 32, 64), "the block size must be a power of two up to 64")
    require(q.shape[1] // kv_heads <= largest_group, f"at most {largest_group} query heads share a KV head")
    lengths = seq_lens.tolist()
    if 0 in lengths:
        assume(NO_KEYS)
    if block_size != 16 and not is_recent():
        assume("this release takes the block sizes that 1.12 documents")
    if alibi_slopes is not None:
        assume(ALIBI)
        alibi_slopes = alibi_slopes.expand(q.shape[:2]).contiguous()
    left, _ = window_size(window)  # no key lies to the right of the last token
    query = dense_rows(q).unsqueeze(1)
    out = q.new_empty(query.shape)
    caches = _heads_first(k_cache), _heads_first(v_cache)
    tables = int32(block_table), int32(seq_lens)
    decode(query, *caches, out, *tables, None, None, alibi_slopes, max(lengths, default=0), left, -1, scale)
    return out.squeeze(1)


@backend.kernel("kv_cache_write", dtypes=FLOATS)
def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    keys, values = _heads_first(k_cache), _heads_first(v_cache)
    find("reshape_paged_cache")(dense_rows(k), dense_rows(v), keys, values, int32(slots))
    return keys.transpose(1, 2), values.transpose(1, 2)
