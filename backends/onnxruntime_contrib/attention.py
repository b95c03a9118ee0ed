"""Attention."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import MICROSOFT, like, run
from ..onnxruntime.base import DTYPES
from .base import backend


@backend.kernel("attention", dtypes=DTYPES, backward=False)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int] | None,
    softcap: float | None,
    sinks: Tensor | None = None,
) -> Tensor:
    batch, heads, seq_q, head_dim = q.shape
    _, kv_heads, seq_k, _ = k.shape
    past = seq_k - seq_q
    if not causal or past < 0:
        raise Unsupported("GroupQueryAttention is causal, and its queries are the last tokens")
    if window is not None and min(window) < -1:
        raise Unsupported("GroupQueryAttention's window ends at the query")
    if head_dim % 8:
        raise Unsupported("GroupQueryAttention needs a head size that is a multiple of 8")
    if past and seq_q > 1 and batch > 1:  # It continues a prompt for one sequence at a time.
        sequences = zip(q.split(1), k.split(1), v.split(1), strict=True)
        return torch.cat([attention(*each, scale, causal, window, softcap, sinks) for each in sequences])

    # Tokens before the first query go in as the cache.
    new = [each.transpose(1, 2).flatten(2) for each in (q, k[:, :, past:], v[:, :, past:])]
    cache = [each[:, :, :past] if past else None for each in (k, v)]
    last_index = torch.full((batch,), seq_k - 1, dtype=torch.int32, device=q.device)
    total = torch.tensor([seq_k], dtype=torch.int32, device=q.device)
    head_sink = None if sinks is None else sinks.to(q.dtype)
    y = like(q.transpose(1, 2))
    run(
        "GroupQueryAttention",
        [*new, *cache, last_index, total, None, None, None, None, head_sink],
        [y.flatten(2), like(k), like(v)],
        MICROSOFT,
        num_heads=heads,
        kv_num_heads=kv_heads,
        scale=scale,
        softcap=float(softcap or 0),
        # The size counts the query's own token.
        local_window_size=-1 if window is None or window[0] < 0 else window[0] + 1,
    )
    return y.transpose(1, 2)
