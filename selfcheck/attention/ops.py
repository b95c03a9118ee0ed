"""The ops that are built on any attention kernel: packed sequences, paged caches and the whole layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .._shared.ragged import buckets, in_row_order, padded_rows
from .._shared.types import Kernel, Pair
from .scores import Core, Scoring

Attend = Callable[..., Tensor]
"""A kernel of the `attention` op."""


def dense(core: Core) -> Attend:
    def kernel(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        return core(q, k, v, Scoring(**options))

    return kernel


def varlen(attend: Attend) -> Callable[..., Tensor]:
    """Packed sequences, one after another."""

    def kernel(
        q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
    ) -> Tensor:
        split = [
            packed.transpose(0, 1)[None].tensor_split(ends[1:-1].tolist(), 2)
            for packed, ends in ((q, cu_seqlens_q), (k, cu_seqlens_k), (v, cu_seqlens_k))
        ]
        parts = [attend(q=q, k=k, v=v, **options) for q, k, v in zip(*split, strict=True)]
        return torch.cat(parts, 2)[0].transpose(0, 1)

    return kernel


def bucketed_varlen(
    core: Core, q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Tensor:
    """Packed sequences through a dense kernel, those of like lengths in one padded batch."""
    q_lengths, k_lengths = cu_seqlens_q.diff().long(), cu_seqlens_k.diff().long()
    results, places = [], []
    for chosen in buckets(q_lengths, k_lengths):
        q_rows, real = padded_rows(cu_seqlens_q[chosen], q_lengths[chosen])
        k_rows, _ = padded_rows(cu_seqlens_k[chosen], k_lengths[chosen])
        lengths = q_lengths[chosen, None, None, None], k_lengths[chosen, None, None, None]
        queries, keys, values = (part.transpose(1, 2) for part in (q[q_rows], k[k_rows], v[k_rows]))
        results.append(core(queries, keys, values, Scoring(**options, lengths=lengths)).transpose(1, 2)[real])
        places.append(q_rows[real])
    return in_row_order(results, places)


def slots_of(block_table: Tensor, block: int, sequence: Tensor | int, position: Tensor) -> Pair:
    """Where those tokens lie, as an index into a paged cache."""
    return block_table[sequence, position // block].long(), position % block


def paged(attend: Attend) -> Callable[..., Tensor]:
    def kernel(
        q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, **options: Any
    ) -> Tensor:
        # The sequences are lined up at their ends, where the queries are.
        token = seq_lens[:, None] + torch.arange(-max(seq_lens.tolist(), default=0), 0)
        slot = slots_of(block_table, k_cache.shape[1], torch.arange(len(q))[:, None], token.clamp_min(0))
        k, v = k_cache[slot].transpose(1, 2), v_cache[slot].transpose(1, 2)
        return attend(q=q[:, :, None], k=k, v=v, mask=token[:, None, None] >= 0, **options)[:, :, 0]

    return kernel


def bucketed_paged(
    core: Core,
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    **options: Any,
) -> Tensor:
    """Packs the live slots. The other slots, and the table's other entries, may hold anything."""
    if not len(q):
        return torch.zeros_like(q)
    live = torch.arange(int(seq_lens.max())) < seq_lens[:, None]
    slot = slots_of(block_table, k_cache.shape[1], *live.nonzero().unbind(1))
    starts = F.pad(seq_lens.cumsum(0), (1, 0))
    return bucketed_varlen(core, q, k_cache[slot], v_cache[slot], torch.arange(len(q) + 1), starts, **options)


def layer(attend: Attend, project: Kernel, *, checkpointed: bool = False) -> Callable[..., Pair]:
    """`self_attention`. Unless it is `checkpointed`, it computes the same whatever `recompute` says."""

    def kernel(
        x: Tensor,
        qkv_weight: Tensor,
        qkv_bias: Tensor,
        out_weight: Tensor,
        out_bias: Tensor,
        heads: int,
        kv_heads: int,
        causal: bool,
        mask: Tensor | None,
        recompute: bool,
    ) -> Pair:
        width, group = out_weight.shape[1] // heads, heads // kv_heads
        projected = project(x, qkv_weight, qkv_bias).unflatten(-1, (kv_heads, group + 2, width))
        q, k, v = (part.flatten(2, 3).movedim(0, 2) for part in projected.split([group, 1, 1], 3))
        mix = partial(attend, q=q, k=k, v=v, scale=width**-0.5, causal=causal, mask=mask)
        mixed = checkpoint(mix, use_reentrant=False) if checkpointed and recompute else mix()
        return project(mixed.movedim(2, 0).flatten(2), out_weight, None), out_bias

    return kernel


def family(attend: Attend, project: Kernel = F.linear) -> dict[str, Kernel]:
    """Each attention op, on that kernel."""
    return {
        "attention": attend,
        "attention_varlen": varlen(attend),
        "paged_attention": paged(attend),
        "self_attention": layer(attend, project),
    }
