"""The work of the ops whose references also compute what is masked, padded or left as it was."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform.contract import Work

from ._attention import Window


def _seen(
    queries: int, keys: int, causal: bool = False, window: Window = None, **rest: Any
) -> tuple[int, int]:
    """In one head of one sequence: the pairs of a query and a visible key, and the keys that any sees."""
    position, (left, right) = torch.arange(keys - queries, keys), window or (-1, -1)
    right = 0 if causal else right
    first = (position - (keys if left == -1 else left)).clamp(0, keys)
    end = (position + 1 + (queries if right == -1 else right)).clamp(0, keys)
    return int((end - first).clamp_min(0).sum()), keys - int(first[0]) if queries else 0


def _attending(
    q: Tensor, cached: dict[str, Tensor], query_counts: list[int], key_counts: list[int], **options: Any
) -> Work:
    """`cached` holds the keys and the values, whose last two axes are heads and channels."""
    seen = [_seen(*counts, **options) for counts in zip(query_counts, key_counts, strict=True)]
    pairs, keys = sum(each[0] for each in seen), sum(each[1] for each in seen)
    channels = sum(each.shape[-1] for each in cached.values())
    read = {name: keys * each.shape[-2:].numel() for name, each in cached.items()}
    return Work(2 * pairs * q.shape[1] * channels, read)


def attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Work:
    cached = {"k": k.transpose(1, 2), "v": v.transpose(1, 2)}
    return _attending(q, cached, [q.shape[2]] * len(q), [k.shape[2]] * len(q), **options)


def attention_varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Work:
    counts = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()
    return _attending(q, {"k": k, "v": v}, *counts, **options)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    seq_lens: Tensor,
    cu_seqlens_q: Tensor | None = None,
    **options: Any,
) -> Work:
    queries = [1] * len(q) if cu_seqlens_q is None else cu_seqlens_q.diff().tolist()
    cached = {"k_cache": k_cache, "v_cache": v_cache}
    return _attending(q, cached, queries, seq_lens.tolist(), causal=True, **options)


def mla_decode(q: Tensor, seq_lens: Tensor, v_dim: int, **rest: Any) -> Work:
    keys = int(seq_lens.sum())
    return Work(2 * keys * q.shape[1] * (q.shape[2] + v_dim), {"cache": keys * q.shape[2]})


def sparse_attention(q: Tensor, indices: Tensor, v_dim: int, **rest: Any) -> Work:
    picked = indices[indices != -1]
    return Work(
        2 * len(picked) * q.shape[1] * (q.shape[2] + v_dim), {"kv": len(picked.unique()) * q.shape[2]}
    )


def self_attention(
    x: Tensor, qkv_weight: Tensor, out_weight: Tensor, causal: bool = False, **rest: Any
) -> Work:
    seq, batch = x.shape[:2]
    projections = 2 * seq * (qkv_weight.numel() + out_weight.numel())
    return Work(batch * (projections + 4 * _seen(seq, seq, causal)[0] * out_weight.shape[1]))


def sparse_indexer(q: Tensor, k: Tensor, **rest: Any) -> Work:
    return Work(2 * _seen(len(q), len(k), causal=True)[0] * q.shape[1] * (q.shape[2] + 1))


def kv_cache_write(k: Tensor, slots: Tensor, **rest: Any) -> Work:
    moved = int((slots != -1).sum()) * k.shape[1:].numel()
    return Work(0, {"k": moved, "v": moved, "k_cache": 0, "v_cache": 0}, {"k_cache": moved, "v_cache": moved})


def state_step(states: Tensor, slots: Tensor, **rest: Any) -> Work:
    used = {"states": int((slots != -1).sum()) * states.shape[1:].numel()}
    return Work(read=used, written=used)


def ssm_scan(x: Tensor, b: Tensor, **rest: Any) -> Work:
    """Two products with the state for each token: to update it, and to read it."""
    return Work(4 * x.numel() * b.shape[-1])


def gated_delta_rule(k: Tensor, v: Tensor, **rest: Any) -> Work:
    """Three products with the state for each token: to predict the value, to update, and to read."""
    return Work(6 * v.numel() * k.shape[-1])
