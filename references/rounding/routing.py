"""How correct routers round, and so which choices they may make."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from kconform.contract import rounding_error

from .._routing import FAINT_LOGIT, group_merits, scores
from .._scores import ROUNDABLE_LOGIT
from .softmax import routing_probabilities

_UNIT = 2.0**-24
# A probability this small may be flushed to zero.
_UNDERFLOW = math.exp(-80)


def _sigmoid_slack(logits: Tensor, renormalize: bool) -> Tensor:
    """A sigmoid by way of tanh is good to a few units of 1. Renormalised faint scores need better."""
    return torch.where((logits.amax(-1, keepdim=True) < FAINT_LOGIT) & renormalize, 0, 3).to(logits.dtype)


def weigh(logits: Tensor, ids: Tensor, score: str, renormalize: bool) -> Tensor:
    if score == "softmax":
        weights = routing_probabilities(logits).gather(1, ids)
    else:
        weights = 1 / (1 + (-logits.gather(1, ids)).exp())
        weights = weights + rounding_error(_sigmoid_slack(logits, renormalize).expand_as(weights))
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights


@dataclass(frozen=True)
class Bounds:
    """The least and the most that float32 can make of some merits."""

    low: Tensor
    high: Tensor

    def of_groups(self, groups: int, biased: bool) -> Bounds:
        return Bounds(group_merits(self.low, groups, biased), group_merits(self.high, groups, biased))


def merit_bounds(logits: Tensor, score: str, bias: Tensor | None, renormalize: bool) -> Bounds:
    true = scores(logits, score)
    if score == "sigmoid":
        units = true * (4 + 2 * logits.abs() * (1 - true)) + _sigmoid_slack(logits, renormalize)
    else:
        top = logits.amax(-1, keepdim=True)
        # The sum's error moves all scores alike, so it matters only beside a bias.
        of_sum = 0 if bias is None else 8 + logits.shape[1] / 4
        units = true * (8 + 4 * (top - logits) + 2 * top.abs().clamp_max(ROUNDABLE_LOGIT) + of_sum)
    if bias is not None:
        true = true + bias
        # One rounding for the bias, and one for the sum of a group's best two.
        units = units + 2 * true.abs()
    error = units * _UNIT + _UNDERFLOW
    return Bounds(true - error, true + error)
