"""Attention in vLLM's CPU build. Its cache has a private layout, so its own kernel fills it for each case."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.flash_attention import Window
from .._shared.layouts import dense, dense_rows, lengths_of, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import entry, imported
from .attention import as_packed
from .base import on_cpu, row_numbers
from .latent_attention import DEEPSEEK

CPU_OPS = "vllm._cpu_ops"
_BACKEND = "vllm.v1.attention.backends.cpu_attn"
_ENCODER_BLOCK = 128


def _filled_caches(
    k: Tensor, v: Tensor, slots: Tensor, blocks: int, block: int
) -> tuple[Tensor, Tensor, str]:
    """Both caches, and the name of the instruction set that they are laid out for."""
    _, kv_heads, head_size = k.shape
    sizes = imported(f"{_BACKEND}.CPUAttentionBackend").get_supported_head_sizes()
    require(head_size in sizes, f"vLLM's CPU attention takes the head sizes {sizes}")
    require(block % 16 == 0, "vLLM's block size must be a multiple of 16")
    isa = imported(f"{_BACKEND}._get_attn_isa")(k.dtype, block, head_size)
    k_cache, v_cache = k.new_zeros(blocks, kv_heads, 2 * block, head_size).chunk(2, dim=2)
    write = entry(f"{CPU_OPS}.cpu_attn_reshape_and_cache")
    write(unit_last_stride(k), unit_last_stride(v), k_cache, v_cache, slots, isa)
    return k_cache, v_cache, isa


def _window_length(window: Window, causal: bool) -> int:
    left, right = window or (-1, -1)
    fits = left >= -1 and (right >= -1 if causal else right == left)
    require(fits, "a window of vLLM's CPU attention is causal, or as wide on both sides")
    return -1 if left == -1 else left + 1


def _attend(
    q: Tensor,
    caches: tuple[Tensor, Tensor, str],
    paging: tuple[Tensor, Tensor, Tensor],
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    k_cache, v_cache, isa = caches
    block_table, starts, lengths = (unit_last_stride(each.contiguous()) for each in paging)
    span = _window_length(window, causal)
    schedule = imported(f"{CPU_OPS}.cpu_attn_get_scheduler_metadata")(
        *(
            len(lengths),
            q.shape[1],
            k_cache.shape[1],
            q.shape[2],
            lengths,
            q.dtype,
            starts,
            causal,
            span,
            isa,
        ),
        enable_kv_split=True,
    )
    out = q.new_empty(q.shape)
    entry(f"{CPU_OPS}.cpu_attention_with_kv_cache")(
        *(unit_last_stride(q), k_cache, v_cache, out, starts, lengths, scale, causal, dense(alibi_slopes)),
        *(span, block_table, softcap or 0.0, schedule, dense(sinks)),
    )
    return out


@on_cpu("paged_prefill")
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
) -> Tensor:
    k, v = k_cache.flatten(0, 1), v_cache.flatten(0, 1)
    caches = _filled_caches(k, v, row_numbers(k, dtype=torch.int64), *k_cache.shape[:2])
    paging = (block_table, cu_seqlens_q, seq_lens)
    return _attend(q, caches, paging, scale, True, window, alibi_slopes, softcap, sinks)


@on_cpu("paged_attention")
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
) -> Tensor:
    paging = (block_table, row_numbers(q, extra=1), seq_lens)
    return paged_prefill(q, k_cache, v_cache, *paging, scale, window, alibi_slopes, softcap, sinks)


@on_cpu("attention_varlen")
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
) -> Tensor:
    """As for vLLM's encoders, the keys go through a cache of their own."""
    queries, keys = lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k)
    require(min(keys, default=0) > 0, "vLLM attends to no empty sequence")
    are_last = all(count <= length for count, length in zip(queries, keys, strict=True))
    require(are_last or not (causal or window), "with a mask, vLLM's queries are among the keys")
    require(causal or alibi_slopes is None, "the ALiBi of vLLM's CPU attention is signed, and so only causal")
    pages = math.ceil(max(keys) / _ENCODER_BLOCK)
    block_table = torch.arange(len(keys) * pages, dtype=torch.int32).view(len(keys), pages)
    with conversion():
        slots = torch.cat([torch.arange(n) + row * pages * _ENCODER_BLOCK for row, n in enumerate(keys)])
    caches = _filled_caches(k, v, slots, block_table.numel(), _ENCODER_BLOCK)
    paging = (block_table, cu_seqlens_q, torch.tensor(keys, dtype=torch.int32))
    return _attend(q, caches, paging, scale, causal, window, alibi_slopes, softcap, sinks)


@on_cpu("attention")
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
) -> Any:
    return as_packed(attention_varlen, q, k, v, scale, causal, window, alibi_slopes, softcap, sinks)


@on_cpu("mla_decode")
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> Tensor:
    fits = (q.shape[-1], v_dim) == DEEPSEEK and cache.shape[1] == 16
    require(fits, "vLLM's CPU kernel takes rows of 576, values of 512 and blocks of 16")
    out = q.new_empty(*q.shape[:2], v_dim)
    paging = (block_table.contiguous(), seq_lens.contiguous())
    entry(f"{CPU_OPS}.mla_decode_kvcache_cpu")(out, dense_rows(q), dense_rows(cache), scale, *paging)
    return out
