"""The mathematics that the attention ops share."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform.contract import in_float32

from ._scores import probabilities

Window = tuple[int, int] | None


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, position: Tensor, **options: Any) -> Tensor:
    """q is [B,Hq,Sq,D], and k and v [B,Hkv,Sk,D]. A query that sees no key gives zeros."""
    k, v = for_each_query_head(k, q), for_each_query_head(v, q)
    return probabilities(attention_scores(q, k, scale, position, **options)) @ v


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
