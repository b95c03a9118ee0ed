"""torch's build of FlashAttention, forced."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from kconform import Backend, Unsupported

from ._shared import flash_attention
from ._shared.flash_attention import DTYPES, Window
from ._shared.forced_sdpa import add_attention
from ._shared.layouts import unit_last_stride
from ._shared.vendor_library import require, takes

backend = Backend("cuda_flash", "cuda", description="torch's FlashAttention, forced")
add_attention(backend, SDPBackend.FLASH_ATTENTION)

MODULE = "torch.nn.attention.varlen"
VARLEN = f"{MODULE}.varlen_attn"

longest = flash_attention.Longest()


def _varlen_attn(
    q: Tensor, k: Tensor, v: Tensor, starts: Tensor, *lengths: Any, return_lse: bool, **options: Any
) -> Any:
    flash_attention.require_limits(q, len(starts) - 1, head_multiple=8)
    try:
        varlen = importlib.import_module(MODULE)
    except ModuleNotFoundError:
        raise Unsupported(f"torch {torch.__version__} has no varlen_attn") from None
    if q.shape[-2] != k.shape[-2]:
        options["enable_gqa"] = True
    for name in options:
        require(takes(varlen.varlen_attn, name), f"varlen_attn has no {name} in torch {torch.__version__}")
    operands = map(unit_last_stride, (q, k, v, starts))
    y, lse = varlen.varlen_attn(*operands, *lengths, return_aux=varlen.AuxRequest(lse=True), **options)
    return (y, flash_attention.signed_lse(lse).T) if return_lse else y


@backend.kernel("attention_varlen", dtypes=DTYPES, calls=VARLEN, prepare=longest.measure)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    return_lse: bool = False,
) -> Any:
    left, right = flash_attention.window_size(window)
    lengths = cu_seqlens_q, cu_seqlens_k.contiguous(), longest.q, longest.k
    bounds = left, 0 if causal else right
    return _varlen_attn(q, k, v, *lengths, return_lse=return_lse, scale=scale, window_size=bounds)


def _paged(
    q: Tensor,
    caches: tuple[Tensor, Tensor],
    block_table: Tensor,
    starts: Tensor,
    most_queries: int,
    seq_lens: Tensor,
    window: Window,
    **options: Any,
) -> Any:
    flash_attention.require_pages_of_256(caches[0])
    return _varlen_attn(
        q,
        *caches,
        starts,
        flash_attention.cumulative(seq_lens),  # FlashAttention 2 wants these, though seqused_k overrides them
        most_queries,
        block_table.shape[1] * caches[0].shape[1],
        window_size=(flash_attention.window_size(window)[0], 0),
        seqused_k=seq_lens.contiguous(),
        block_table=unit_last_stride(block_table),
        **options,
    )


@backend.kernel("paged_attention", dtypes=DTYPES, calls=VARLEN)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    return_lse: bool = False,
) -> Any:
    starts = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
    return _paged(
        q, (k_cache, v_cache), block_table, starts, 1, seq_lens, window, scale=scale, return_lse=return_lse
    )


@backend.kernel("paged_prefill", dtypes=DTYPES, calls=VARLEN, prepare=longest.measure)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    return_lse: bool = False,
) -> Any:
    lengths = cu_seqlens_q, longest.q, seq_lens
    return _paged(q, (k_cache, v_cache), block_table, *lengths, window, scale=scale, return_lse=return_lse)
