"""Attention over caches. torch has no paged or sparse kernel, so the keys are gathered first."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .._shared.paged_batch import PagedBatch
from .._shared.sdpa_conversion import Window
from .attention import Result, attention, read_pages
from .base import backend, refuse_graphs


@backend.kernel("paged_prefill", composed=True)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    window: Window = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    return_lse: bool = False,
    **options: Any,
) -> Result:
    if not len(q):
        return (torch.empty_like(q), q[..., 0].float()) if return_lse else torch.empty_like(q)
    refuse_graphs(q)
    batch = PagedBatch(k_cache.shape[1], block_table, cu_seqlens_q, seq_lens, window)
    used = batch.used[:, None, None]
    k, v = (
        read_pages(cache, batch.table, scale, q.dtype).transpose(1, 2).masked_fill(~used.mT, 0)
        for cache, scale in ((k_cache, k_scale), (v_cache, v_scale))
    )
    options.update(causal=True, window=window, mask=used, position=batch.positions[:, None, :, None])
    result = attention(batch.padded(q).transpose(1, 2), k, v, return_lse=return_lse, **options)
    if isinstance(result, Tensor):
        return result.transpose(1, 2)[batch.real]
    return result[0].transpose(1, 2)[batch.real], result[1].transpose(1, 2)[batch.real]


def _over_rows(q: Tensor, rows: Tensor, used: Tensor, scale: float, v_dim: int, return_lse: bool) -> Result:
    """q is [B,H,C], rows [B,S,C] and used [B,S]."""
    k, empty = rows.masked_fill(~used[..., None], 0)[:, None], ~used.any(-1, keepdim=True)
    # The heads stand as one head's queries. Fused kernels want values as wide as keys. Where no row is
    # used, the zeros are attended to, because older releases give NaN for a query that sees no key.
    result = attention(
        q[:, None], k, k, scale=scale, mask=(used | empty)[:, None, None], return_lse=return_lse
    )
    if isinstance(result, Tensor):
        return result[:, 0, :, :v_dim]
    return result[0][:, 0, :, :v_dim], result[1][:, 0].masked_fill(empty, -math.inf)


@backend.kernel("mla_decode", composed=True)
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Result:
    rows = cache[block_table].flatten(1, 2)
    used = torch.arange(rows.shape[1], device=q.device) < seq_lens[:, None]
    return _over_rows(q, rows, used, scale, v_dim, return_lse)


@backend.kernel("sparse_attention", composed=True)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Result:
    return _over_rows(q, kv[indices.clamp_min(0)], indices != -1, scale, v_dim, return_lse=False)
