"""The mathematics that the attention ops share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import in_float32

from ._scores import probabilities

Window = tuple[int, int] | None
Result = Tensor | tuple[Tensor, Tensor]
"""The output alone, or with each row's log-sum-exp."""


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    position: Tensor,
    *,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    **options: Any,
) -> Result:
    """q is [B,Hq,Sq,D], k [B,Hkv,Sk,D] and v [B,Hkv,Sk,Dv]. A query that sees no key gives zeros."""
    k, v = for_each_query_head(k, q), for_each_query_head(v, q)
    scores, v = with_sinks(attention_scores(q, k, scale, position, **options), v, sinks)
    mixed = probabilities(scores) @ v
    return (mixed, scores.detach().logsumexp(-1)) if return_lse else mixed


def with_sinks(scores: Tensor, v: Tensor, sinks: Tensor | None) -> tuple[Tensor, Tensor]:
    """A sink is one more key, which every query of its head sees with that score. Its value is zeros."""
    if sinks is None:
        return scores, v
    column = sinks[:, None, None].expand(*scores.shape[:-1], 1)
    return torch.cat([scores, column], -1), F.pad(v, (0, 0, 0, 1))


def rearranged(result: Result, rearrange: Callable[[Tensor], Tensor]) -> Result:
    """Moves the axes [B,Hq,Sq] of the output, and of the log-sum-exp if it is there."""
    return rearrange(result) if isinstance(result, Tensor) else (rearrange(result[0]), rearrange(result[1]))


def from_pages(cache: Tensor, block_table: Tensor, used: Tensor, scale: Tensor | None = None) -> Tensor:
    """[blocks,block,H,D] as [B,H,S,D], with zeros where `used` [B,S] is False. Codes have a `scale`."""
    rows = cache[block_table].flatten(1, 2).where(used[..., None, None], 0).transpose(1, 2)
    return rows if scale is None else rows * scale


def for_each_query_head(cached: Tensor, q: Tensor) -> Tensor:
    """Consecutive query heads share one head of the keys or values."""
    group = q.shape[1] // cached.shape[1]
    return cached if group == 1 else cached.repeat_interleave(group, 1)


def attention_scores(
    q: Tensor,
    k: Tensor,
    scale: float,
    position: Tensor,
    *,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """[B,H,Sq,Sk], with -inf for hidden keys. `position` places each query among the keys: [...,Sq,1]."""
    key = torch.arange(k.shape[2])

    scores = q @ k.mT * scale
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if bias is not None:
        scores = scores + bias
    if alibi_slopes is not None:
        with in_float32():
            penalty = _alibi_penalty(alibi_slopes[:, None, None], position, key)
        scores = scores - penalty

    left, right = window or (-1, -1)
    for visible in (
        mask,
        key <= position if causal else None,
        key >= position - left if left != -1 else None,
        key <= position + right if right != -1 else None,
    ):
        if visible is not None:
            scores = scores.where(visible, -math.inf)
    return scores


def _alibi_penalty(slopes: Tensor, position: Tensor, key: Tensor) -> Tensor:
    return slopes * (position - key).abs()
