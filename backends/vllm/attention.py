"""vLLM's build of FlashAttention 2, and the write to the cache that it reads."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared import flash_attention
from .._shared.flash_attention import Window
from .._shared.layouts import dense_rows, fresh, packed, unit_last_stride, unpacked
from .._shared.vendor_library import refusals, require, takes
from .._shared.vllm_releases import FLOATS, OPS, ops, write_cache
from .base import backend

VARLEN = "vllm.vllm_flash_attn.flash_attn_varlen_func"


def _entry(q: Tensor, sequences: int) -> Any:
    # Before the import, which fails on a GPU that the build has no kernels for.
    flash_attention.require_limits(q, sequences, head_multiple=8)
    from vllm.vllm_flash_attn import flash_attn_varlen_func

    return flash_attn_varlen_func


@backend.kernel("attention_varlen", dtypes=flash_attention.DTYPES, backward=False, calls=VARLEN)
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
) -> Any:
    attend = _entry(q, len(cu_seqlens_q) - 1)
    keywords = flash_attention.lengths(cu_seqlens_q, cu_seqlens_k) | flash_attention.options(
        scale, window, alibi_slopes, softcap
    )
    with refusals(flash_attention.BUILD_LIMIT):
        return attend(q=q, k=k, v=v, causal=causal, **keywords)


@backend.kernel("attention", dtypes=flash_attention.DTYPES, backward=False, calls=VARLEN)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
) -> Tensor:
    (queries, q_starts), (keys, k_starts), (values, _) = map(packed, (q, k, v))
    out = attention_varlen(
        queries, keys, values, q_starts, k_starts, scale, causal, window, alibi_slopes, softcap
    )
    return unpacked(out, q)


@backend.kernel("paged_attention", dtypes=flash_attention.DTYPES, calls=VARLEN)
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
) -> Any:
    attend = _entry(q, len(q))
    require(k_cache.shape[1] % 16 == 0, "vLLM's block size must be a multiple of 16")
    if takes(attend, "seqused_k"):
        key_lengths = {"seqused_k": seq_lens.contiguous()}
    else:
        key_lengths = {"cu_seqlens_k": F.pad(seq_lens.cumsum(0, dtype=torch.int32), (1, 0))}
    with refusals(flash_attention.BUILD_LIMIT):
        return attend(
            q=q,
            k=k_cache,
            v=v_cache,
            cu_seqlens_q=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
            max_seqlen_q=1,
            max_seqlen_k=int(seq_lens.max()),
            causal=True,
            block_table=unit_last_stride(block_table),
            **key_lengths,
            **flash_attention.options(scale, window, alibi_slopes, softcap),
        )


@backend.kernel("kv_cache_write", dtypes=FLOATS, calls=f"{OPS}.reshape_and_cache_flash")
def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    k_cache, v_cache = dense_rows(k_cache), dense_rows(v_cache)
    if k_cache.stride(0) != v_cache.stride(0):  # the kernel has one block stride for both
        k_cache, v_cache = fresh(k_cache), fresh(v_cache)
    write_cache(ops().reshape_and_cache_flash, k, v, k_cache, v_cache, slots)
    return k_cache, v_cache
