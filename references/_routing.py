"""The steps of a router: scoring the experts, choosing among them, and weighing the chosen."""

from __future__ import annotations

import math

import torch
from torch import Tensor

# With every logit below this, sigmoids are too small to be told from 0 beside a number near 1.
FAINT_LOGIT = -16.0


def scores(logits: Tensor, score: str) -> Tensor:
    return logits.sigmoid() if score == "sigmoid" else logits.softmax(-1)


def group_merits(merits: Tensor, groups: int, biased: bool) -> Tensor:
    """An expert's merit is its score plus its bias. A group's is its best, or with a bias its best two."""
    return torch.unflatten(merits, 1, (groups, -1)).topk(2 if biased else 1).values.sum(-1)


def choose(
    logits: Tensor, k: int, score: str, bias: Tensor | None, groups: int | None, top_groups: int | None
) -> Tensor:
    merits = scores(logits, score) if bias is None else scores(logits, score) + bias
    if groups and top_groups:
        best = group_merits(merits, groups, bias is not None).topk(top_groups).indices
        kept = torch.zeros(len(logits), groups, dtype=torch.bool).scatter(1, best, True)
        merits = merits.where(kept.repeat_interleave(logits.shape[1] // groups, 1), -math.inf)
    return merits.topk(k).indices


def weigh(logits: Tensor, ids: Tensor, score: str, renormalize: bool) -> Tensor:
    weights = scores(logits, score).gather(1, ids)
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights
