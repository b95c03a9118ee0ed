"""What the reported attention faults are built from: cache keys and whole rows of scores."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ._unseen_attention import Scoring, widened


def program_key(*tensors: Tensor, **options: Any) -> str:
    """What a cache of compiled programs tells calls apart by: shapes, dtypes and options."""
    described = {name: getattr(value, "shape", value) for name, value in sorted(options.items())}
    return repr(([(x.shape, x.dtype) for x in tensors], described))


def scores(q: Tensor, k: Tensor, **options: Any) -> Tensor:
    """[B,Hq,Sq,Sk] in float32, -inf where hidden."""
    queries, keys, _ = widened(q.detach(), k.detach(), k.detach())
    return Scoring(**options).scores(queries, keys, slice(0, k.shape[2]))[0]


def sequence_scores(q: Tensor, k: Tensor, **options: Any) -> Tensor:
    """[Sq,Hq,Sk] for one sequence whose tokens come first."""
    return scores(q.transpose(0, 1)[None], k.transpose(0, 1)[None], **options)[0].transpose(0, 1)


def packed_scores(
    q: Tensor, k: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Iterator[Tensor]:
    for rows, keys in zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True):
        yield sequence_scores(q[slice(*rows)], k[slice(*keys)], **options)


def reduced_paged_scores(
    reduce: Callable[[Tensor, int], Tensor],
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    **options: Any,
) -> Tensor:
    """[B,Hq,1]: each row of scores reduced to one number, 0 for an empty sequence."""
    result, block = torch.zeros(*q.shape[:2], 1), k_cache.shape[1]
    for row, length in enumerate(seq_lens.tolist()):
        if length:
            position = torch.arange(length)
            keys = k_cache[block_table[row, position // block].long(), position % block]
            result[row, :, 0] = reduce(sequence_scores(q[row, None], keys, **options)[0], -1)
    return result
