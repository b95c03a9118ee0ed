"""Attention over caches: the eager path of continuous batching, and DeepSeek-V3.2's."""

from __future__ import annotations

from types import SimpleNamespace

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.paged_batch import PagedBatch
from .._shared.sdpa_conversion import Window
from .._shared.vendor_library import import_library
from .base import backend, modeling

_DEEPSEEK = "deepseek_v32.eager_attention_forward"


@backend.kernel("paged_prefill", calls="eager_paged_attention_forward", composed=True)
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
    """All sequences lie in one row, under a mask of blocks. Options go in as a model's layer gives them."""
    left, right = window or (-1, -1)
    if left == 0 or min(left, right) < -1:
        raise Unsupported("a sliding window holds at least two tokens, and ends at the query")
    batch = PagedBatch(k_cache.shape[1], block_table, cu_seqlens_q, seq_lens, window)
    k, v = (
        cache[batch.table].flatten(1, 2)[batch.used].transpose(0, 1)[None] for cache in (k_cache, v_cache)
    )
    mask = q.new_full((1, 1, len(q), k.shape[2]), torch.finfo(q.dtype).min)
    import_library("transformers.generation.continuous_batching.utils").build_attention_mask(
        mask,
        cu_seqlens_q.tolist(),
        [0, *batch.used.sum(1).cumsum(0).tolist()],
        # The size counts the query's own token, and 1 means no window.
        sliding_window=max(left, 0) + 1,
    )
    layer = SimpleNamespace(num_key_value_groups=q.shape[1] // k.shape[1])
    if sinks is not None:
        layer.sinks = sinks.to(q.dtype)
    attend = import_library("transformers.integrations.eager_paged").eager_paged_attention_forward
    y: Tensor = attend(layer, q.transpose(0, 1)[None], k, v, mask, scaling=scale, softcap=softcap)[0][0]
    return y


def _over_listed_rows(q: Tensor, rows: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    """q is [B,T,H,C], rows [B,N,C] and indices [B,T,K]. Gives [B,T,H,v_dim]."""
    deepseek, k = modeling("deepseek_v32"), rows[:, None]
    config = SimpleNamespace(_attn_implementation="eager")
    mask = deepseek.build_attention_mask_from_topk(config, indices, q, k.shape[2])
    layer = SimpleNamespace(num_key_value_groups=q.shape[2], training=False)
    y: Tensor = deepseek.eager_attention_forward(layer, q.transpose(1, 2), k, k[..., :v_dim], mask, scale)[0]
    return y


@backend.kernel("mla_decode", calls=_DEEPSEEK, composed=True)
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> Tensor:
    rows = cache[block_table].flatten(1, 2)
    key = torch.arange(rows.shape[1], device=q.device)
    unused = key >= seq_lens[:, None]
    listed = key.masked_fill(unused, -1)[:, None]
    return _over_listed_rows(q[:, None], rows.masked_fill(unused[..., None], 0), listed, scale, v_dim)[:, 0]


@backend.kernel("sparse_attention", calls=_DEEPSEEK, composed=True)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    return _over_listed_rows(q[None], kv[None], indices[None], scale, v_dim)[0]
