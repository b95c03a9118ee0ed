"""torch's build of FlashAttention, forced."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from kconform import Backend, Unsupported

from ._shared import flash_attention
from ._shared.flash_attention import Window
from ._shared.forced_sdpa import add_attention
from ._shared.layouts import lengths_of, unit_last_stride
from ._shared.vendor_library import require, takes

backend = Backend("cuda_flash", "cuda", description="torch's FlashAttention, forced")
add_attention(backend, SDPBackend.FLASH_ATTENTION)

VARLEN = "torch.nn.attention.varlen"


def _varlen_attn(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, *lengths: Any, **options: Any) -> Any:
    flash_attention.require_limits(q, len(starts) - 1, head_multiple=8)
    try:
        varlen_attn = importlib.import_module(VARLEN).varlen_attn
    except ModuleNotFoundError:
        raise Unsupported(f"torch {torch.__version__} has no varlen_attn") from None
    if q.shape[-2] != k.shape[-2]:
        options["enable_gqa"] = True
    for name in options:
        require(takes(varlen_attn, name), f"varlen_attn has no {name} in torch {torch.__version__}")
    return varlen_attn(*map(unit_last_stride, (q, k, v)), starts.contiguous(), *lengths, **options)


@backend.kernel("attention_varlen", dtypes=flash_attention.DTYPES, calls=f"{VARLEN}.varlen_attn")
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
) -> Any:
    left, right = flash_attention.window_size(window)
    lengths = cu_seqlens_k.contiguous(), max(lengths_of(cu_seqlens_q)), max(lengths_of(cu_seqlens_k))
    return _varlen_attn(
        q, k, v, cu_seqlens_q, *lengths, scale=scale, window_size=(left, 0 if causal else right)
    )


@backend.kernel("paged_attention", dtypes=flash_attention.DTYPES, calls=f"{VARLEN}.varlen_attn")
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
) -> Any:
    require(k_cache.shape[1] % 256 == 0, "FlashAttention's block size must be a multiple of 256")
    starts = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
    capacity = block_table.shape[1] * k_cache.shape[1]
    return _varlen_attn(
        q,
        k_cache,
        v_cache,
        starts,
        starts * capacity,  # FlashAttention 2 wants these, though seqused_k overrides them
        1,
        capacity,
        scale=scale,
        window_size=flash_attention.window_size(window),
        seqused_k=seq_lens.contiguous(),
        block_table=unit_last_stride(block_table),
    )
