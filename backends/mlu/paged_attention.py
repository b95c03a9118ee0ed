"""Attention on a paged cache. The vendor's caches are [blocks,Hkv,block,D]."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, conversion

from .._shared.flash_attention import Window, window_size
from .._shared.layouts import dense, dense_rows, lengths_of, unit_last_stride
from .._shared.vendor_library import require, takes
from .attention import prefill
from .attention_options import NO_KEYS, Result, assume_for_lengths, assume_for_scores, lse_of
from .indices import int32
from .library import FLOATS, backend, find, given, is_recent
from .prepared import maximum, remember_maxima

DECODE = "single_query_cached_kv_attn"
_PREFILL_BLOCK = 16


@conversion()
def heads_first(cache: Tensor) -> Tensor:
    return unit_last_stride(cache.transpose(1, 2).contiguous())


def _most_rows(cache: Tensor) -> int:
    """How many queries, over all their heads, the decode kernel lets share a KV head."""
    return 256 if cache.dtype == torch.bfloat16 else 128


def _decode(
    q: Tensor,
    caches: tuple[Tensor, Tensor | None],
    block_table: Tensor,
    seq_lens: Tensor,
    longest: int,
    scale: float,
    return_lse: bool,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    cache_scales: tuple[Tensor | None, Tensor | None] = (None, None),
    **options: Any,
) -> Result:
    """q is [B,H,D]; or packed, with the option `cu_seq_q`."""
    decode = find(DECODE)
    _, kv_heads, block_size, width = caches[0].shape
    heads, most = q.shape[1], _most_rows(caches[0])
    require(block_size in (1, 2, 4, 8, 16, 32, 64), "the block size must be a power of two up to 64")
    require(heads // kv_heads <= most, f"at most {most} query heads share a KV head")
    if block_size != 16 and not is_recent():
        assume("this release takes the block sizes that 1.12 documents")
    if width > 256 and (width, options.get("head_size_v")) != (576, 512):
        assume(f"{DECODE} takes other head sizes above 256 than DeepSeek's")
    assume_for_scores(alibi_slopes, sinks)
    if alibi_slopes is not None:
        alibi_slopes = alibi_slopes.expand(len(seq_lens), heads).contiguous()
    if cache_scales[0] is not None:
        options["kv_cache_quant_bit_size"] = 8
    sink = "learnable_sink" if takes(decode, "learnable_sink") else "sink"
    options |= given(return_lse=return_lse, **{sink: dense(sinks)})

    left, _ = window_size(window)  # a cache has no key to the right of a query
    query = dense_rows(q) if "cu_seq_q" in options else dense_rows(q).unsqueeze(1)
    out = q.new_empty(*query.shape[:-1], options.get("head_size_v", width))
    tables = int32(block_table), int32(seq_lens)
    scales = (None if each is None else each.reshape(1) for each in cache_scales)
    returned = decode(
        query, *caches, out, *tables, *scales, alibi_slopes, longest, left, -1, scale, **options
    )
    y = out.view(len(q), heads, out.shape[-1])
    return (y, lse_of(returned, query).reshape(len(q), heads)) if return_lse else y


def latent_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    longest: int,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Result:
    """Without a cache of values, the kernel reads them from the keys' first channels."""
    caches = cache.contiguous().unsqueeze(1), None
    return _decode(q, caches, block_table, seq_lens, longest, scale, return_lse, head_size_v=v_dim)


def _read_context(seq_lens: Tensor) -> None:
    keys = seq_lens.tolist()
    if 0 in keys:
        assume(NO_KEYS)
    remember_maxima(keys=keys)


def _longest_context(block_table: Tensor, cache: Tensor) -> int:
    return maximum("keys", block_table.shape[1] * cache.shape[1])


@backend.kernel("paged_attention", dtypes=FLOATS, calls=DECODE, prepare=_read_context)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> Result:
    caches, longest = (heads_first(k_cache), heads_first(v_cache)), _longest_context(block_table, k_cache)
    scores = scale, return_lse, window, alibi_slopes, sinks
    return _decode(q, caches, block_table, seq_lens, longest, *scores, (k_scale, v_scale))


@backend.kernel("mla_decode", dtypes=FLOATS, calls=DECODE, prepare=_read_context)
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Result:
    longest = _longest_context(block_table, cache)
    return latent_decode(q, cache, block_table, seq_lens, longest, scale, v_dim, return_lse)


def _fits_prefill(q: Tensor, k_cache: Tensor) -> bool:
    """Other caches go to the decode kernel, which takes the few queries of speculative decoding."""
    return k_cache.shape[1] == _PREFILL_BLOCK and k_cache.dtype == q.dtype


def _most_decoded_queries(q: Tensor, k_cache: Tensor) -> int:
    return _most_rows(k_cache) // (q.shape[1] // k_cache.shape[2])


def _read_chunks(q: Tensor, k_cache: Tensor, cu_seqlens_q: Tensor, seq_lens: Tensor) -> None:
    queries, keys = lengths_of(cu_seqlens_q), seq_lens.tolist()
    require(
        _fits_prefill(q, k_cache) or max(queries, default=0) <= _most_decoded_queries(q, k_cache),
        f"flash_attention takes only unquantised blocks of {_PREFILL_BLOCK}, and the decode kernel at most "
        f"{_most_rows(k_cache)} queries times heads for each KV head",
    )
    assume_for_lengths(queries, keys, causal=True, window=None)
    remember_maxima(queries=queries, keys=keys)


@backend.kernel("paged_prefill", dtypes=FLOATS, calls=f"flash_attention or {DECODE}", prepare=_read_chunks)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    return_lse: bool = False,
) -> Result:
    caches, context = (heads_first(k_cache), heads_first(v_cache)), _longest_context(block_table, k_cache)
    if _fits_prefill(q, k_cache):
        starts = int32(cu_seqlens_q), int32(F.pad(seq_lens.cumsum(0), (1, 0)))
        longest = maximum("queries", len(q)), context
        options = scale, True, window, alibi_slopes, sinks, return_lse
        return prefill((dense_rows(q), *caches), starts, longest, *options, block_table=int32(block_table))
    scores = scale, return_lse, window, alibi_slopes, sinks
    packing: dict[str, Any] = {
        "cu_seq_q": int32(cu_seqlens_q),
        "max_seq_q": maximum("queries", _most_decoded_queries(q, k_cache)),
    }
    return _decode(q, caches, block_table, seq_lens, context, *scores, (k_scale, v_scale), **packing)
