"""Attention over caches. The paged and sparse operators have no CPU kernel, so keys are gathered first."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import MICROSOFT, like, run
from .._shared.paged_batch import PagedBatch
from .._shared.sdpa_conversion import Window
from ..onnxruntime.base import DTYPES
from .base import backend


@backend.kernel("paged_prefill", dtypes=DTYPES, composed=True)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """As right-padded chunks, which the operator appends to a dense cache in place."""
    if q.shape[2] % 8:
        raise Unsupported("GroupQueryAttention needs a head size that is a multiple of 8")
    if window is not None and min(window) < -1:
        raise Unsupported("GroupQueryAttention's window ends at the query")
    if not len(q) or not seq_lens.all():
        raise Unsupported("GroupQueryAttention needs a query, and a token in each sequence")
    batch = PagedBatch(k_cache.shape[1], block_table, cu_seqlens_q, seq_lens, window)
    queries = batch.padded(q)
    sequence, chunk = torch.arange(len(queries), device=q.device)[:, None], queries.shape[1]

    def new_and_past(cache: Tensor) -> tuple[Tensor, Tensor]:
        # A dense cache has no freed pages. It has room for a whole chunk, and that room holds NaN.
        tokens = cache[batch.table].flatten(1, 2).masked_fill(~batch.used[..., None, None], 0)
        past = tokens.masked_fill((batch.key >= batch.contexts)[..., None, None], torch.nan)
        past = F.pad(past.transpose(1, 2), (0, 0, 0, chunk), value=torch.nan).contiguous()
        return tokens[sequence, batch.positions * batch.real].flatten(2), past

    (k, past_k), (v, past_v), y = new_and_past(k_cache), new_and_past(v_cache), like(queries)
    lengths = [seq_lens - 1, seq_lens.new_tensor([past_k.shape[2]])]
    # Models store their sinks in their own dtype, and so do the cases.
    head_sink = None if sinks is None else sinks.to(q.dtype)
    run(
        "GroupQueryAttention",
        [
            queries.flatten(2),
            k,
            v,
            past_k,
            past_v,
            *lengths,
            *[None] * 4,
            head_sink,
            *[None] * 4,
            batch.counts,
        ],
        [y.flatten(2), past_k, past_v],
        MICROSOFT,
        num_heads=q.shape[1],
        kv_num_heads=k_cache.shape[2],
        scale=scale,
        softcap=float(softcap or 0),
        # The size counts the query's own token.
        local_window_size=-1 if window is None or window[0] < 0 else window[0] + 1,
    )
    return y[batch.real]


def _over_rows(q: Tensor, rows: Tensor, used: Tensor, scale: float, v_dim: int) -> Tensor:
    """The heads stand as one head's queries."""
    k, y = rows.masked_fill(~used[..., None], 0), like(q[..., :v_dim])
    run(
        "MultiHeadAttention",
        [q, k, k[..., :v_dim], None, used.int()],
        [y],
        MICROSOFT,
        num_heads=1,
        scale=scale,
        mask_filter_value=torch.finfo(torch.float32).min,
    )
    return y


@backend.kernel("mla_decode", dtypes=DTYPES, composed=True)
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> Tensor:
    rows = cache[block_table].flatten(1, 2)
    return _over_rows(q, rows, torch.arange(rows.shape[1], device=q.device) < seq_lens[:, None], scale, v_dim)


@backend.kernel("sparse_attention", dtypes=DTYPES, composed=True)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    return _over_rows(q, kv[indices.clamp_min(0)], indices != -1, scale, v_dim)
