"""vLLM's builds of FlashAttention, and the write to the cache that they read."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, called, conversion

from .._shared import flash_attention
from .._shared.flash_attention import Window, capability
from .._shared.layouts import dense_rows, fresh, lengths_of, packed, unit_last_stride, unpacked
from .._shared.vendor_library import refusals, require, takes
from .._shared.vllm_releases import (
    OPS,
    entry,
    imported,
    is_at_least,
    ops,
    require_recent,
    write_cache,
)
from .base import kernel, row_numbers

FLASH = "vllm.vllm_flash_attn"
VARLEN = "flash_attn_varlen_func"


def flash(version: int | None, return_lse: bool, **arguments: Any) -> Any:
    """Run that version of FlashAttention. Early releases have only the second, and take None."""
    called(f"{FLASH}.{VARLEN} (FlashAttention {version or 2})")
    arguments |= {} if version is None else {"fa_version": version}
    attend = getattr(importlib.import_module(FLASH), VARLEN)
    with refusals(flash_attention.BUILD_LIMIT):
        if not return_lse:
            return attend(**arguments)
        require_recent()
        out, lse = attend(**arguments, return_softmax_lse=True)
    with conversion():  # some paths mark a query that sees no key with +inf
        return out, lse.T.masked_fill(lse.T.isposinf(), -math.inf)


def _served_version(q: Tensor, v: Tensor, has_alibi: bool, has_sinks: bool) -> int | None:
    if is_at_least(35):
        choose = imported("vllm.v1.attention.backends.fa_utils.get_flash_attn_version")
        version: int | None = choose(has_alibi, q.shape[-1], v.shape[-1], has_sinks)
        require(version, "this build of vLLM has no FlashAttention for this GPU")
        return version
    library = importlib.import_module(FLASH)
    if not takes(getattr(library, VARLEN), "fa_version"):
        return None
    return 3 if capability() // 10 == 9 and not has_alibi and library.is_fa_version_supported(3) else 2


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: dict[str, Any],
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    sinks: Tensor | None,
    return_lse: bool,
) -> Any:
    require(q.element_size() == 2, "FlashAttention takes float16 and bfloat16")
    # Before any import, which fails on a GPU that the build has no kernels for.
    require(capability() >= 80, "FlashAttention needs compute capability 8.0")
    require(len(lengths["cu_seqlens_q"]) > 1, "FlashAttention takes no empty batch")
    version = _served_version(q, v, alibi_slopes is not None, sinks is not None)
    widths, widest = (q.shape[-1], v.shape[-1]), 512 if version == 4 else 256
    require(
        widths[0] % 8 == 0 and widths[0] <= widest, f"the head size must be a multiple of 8, up to {widest}"
    )
    require(
        widths[0] == widths[1] or (widths == (192, 128) and version in (3, 4)),
        "v may have a width of its own only in FlashAttention 3 and 4, and vLLM uses 192 with 128",
    )
    require(not return_lse or alibi_slopes is None, "with ALiBi, FlashAttention 2 shifts each row's lse")
    options = flash_attention.options(scale, window, alibi_slopes, softcap)
    if sinks is not None:
        require_recent()
        require(version in (3, 4), "FlashAttention 2 takes no sinks")
        require(q.dtype == torch.bfloat16, "FlashAttention takes its sinks in bfloat16")
        if return_lse:
            assume("FlashAttention's lse includes the sink")
        options["s_aux"] = fresh(sinks.bfloat16())
    if "seqused_k" in lengths and not takes(getattr(importlib.import_module(FLASH), VARLEN), "seqused_k"):
        with conversion():
            lengths["cu_seqlens_k"] = F.pad(lengths.pop("seqused_k").cumsum(0, dtype=torch.int32), (1, 0))
    return flash(version, return_lse, q=q, k=k, v=v, causal=causal, **lengths, **options)


@kernel("attention_varlen", calls=VARLEN)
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
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    lengths = {
        "cu_seqlens_q": cu_seqlens_q.contiguous(),
        "cu_seqlens_k": cu_seqlens_k.contiguous(),
        "max_seqlen_q": max(lengths_of(cu_seqlens_q), default=0),
        "max_seqlen_k": max(lengths_of(cu_seqlens_k), default=0),
    }
    return _attend(q, k, v, lengths, scale, causal, window, alibi_slopes, softcap, sinks, return_lse)


def as_packed(attend: Callable[..., Any], q: Tensor, k: Tensor, v: Tensor, *options: Any) -> Any:
    """Batched attention through an adapter of `attention_varlen`."""
    (queries, q_starts), (keys, k_starts), (values, _) = map(packed, (q, k, v))
    result = attend(queries, keys, values, q_starts, k_starts, *options)
    return unpacked(result, q) if isinstance(result, Tensor) else tuple(unpacked(each, q) for each in result)


@kernel("attention", calls=VARLEN)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    options = (scale, causal, window, alibi_slopes, softcap, sinks, return_lse)
    return as_packed(attention_varlen, q, k, v, *options)


def paged_lengths(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, cu_seqlens_q: Tensor | None = None
) -> dict[str, Any]:
    """The keywords that describe a paged batch. A decoding one reads nothing on the host, as in a graph."""
    require(cache.shape[1] % 16 == 0, "vLLM's block size must be a multiple of 16")
    return {
        "cu_seqlens_q": row_numbers(q, extra=1) if cu_seqlens_q is None else cu_seqlens_q.contiguous(),
        "max_seqlen_q": 1 if cu_seqlens_q is None else max(lengths_of(cu_seqlens_q), default=0),
        "seqused_k": seq_lens.contiguous(),
        "max_seqlen_k": block_table.shape[1] * cache.shape[1],
        "block_table": unit_last_stride(block_table),
    }


@kernel("paged_attention", calls=VARLEN)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    lengths = paged_lengths(q, k_cache, block_table, seq_lens)
    return _attend(
        q, k_cache, v_cache, lengths, scale, True, window, alibi_slopes, softcap, sinks, return_lse
    )


@kernel("paged_prefill", calls=VARLEN)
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
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    lengths = paged_lengths(q, k_cache, block_table, seq_lens, cu_seqlens_q)
    return _attend(
        q, k_cache, v_cache, lengths, scale, True, window, alibi_slopes, softcap, sinks, return_lse
    )


def writable(k_cache: Tensor, v_cache: Tensor) -> tuple[Tensor, Tensor]:
    """The kernels that write have one set of strides for both caches."""
    k_cache, v_cache = dense_rows(k_cache), dense_rows(v_cache)
    return (k_cache, v_cache) if k_cache.stride() == v_cache.stride() else (fresh(k_cache), fresh(v_cache))


@kernel("kv_cache_write", calls="reshape_and_cache_flash")
def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    called(f"{OPS}.reshape_and_cache_flash")
    caches = writable(k_cache, v_cache)
    write_cache(ops().reshape_and_cache_flash, (k, v), caches, slots, k_scale, v_scale)
    return caches


def merge_with(merge: Callable[..., None], parts: tuple[Tensor, Tensor], sums: tuple[Tensor, Tensor]) -> Any:
    """Both of vLLM's kernels take an lse [H,T] of any strides, and outputs with one layout."""
    out, lse = parts[0].new_empty(parts[0].shape), sums[0].new_empty(sums[0].T.shape)
    first, second = (unit_last_stride(each.contiguous()) for each in parts)
    if first.stride() != second.stride():
        first, second = fresh(first), fresh(second)
    merge(out, first, sums[0].T, second, sums[1].T, lse)
    return out, lse.T


@kernel("merge_attention", calls="merge_attn_states")
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Any:
    require(out_a.shape[-1] * out_a.element_size() % 16 == 0, "a head must fill whole 16-byte vectors")

    return merge_with(entry(f"{OPS}.merge_attn_states"), (out_a, out_b), (lse_a, lse_b))
