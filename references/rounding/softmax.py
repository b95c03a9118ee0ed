"""How correct kernels round a softmax, alone and inside other ops."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from .._scores import ROUNDABLE_LOGIT


def probabilities(scores: Tensor) -> Tensor:
    if not scores.shape[-1]:
        return scores
    with in_float32():
        weights = (scores - scores.detach().amax(-1, keepdim=True).nan_to_num(neginf=0)).exp()
        total = weights.sum(-1, keepdim=True)
    # The sum is made in float32, but it may be rounded once before the division.
    return weights / (total + rounding_error(total)).where(total > 0, 1)


def routing_probabilities(logits: Tensor) -> Tensor:
    # A router may scale its logits by log2(e) before it subtracts their maximum, and so round at their size.
    slack = rounding_error(logits.abs().clamp_max(ROUNDABLE_LOGIT))
    return probabilities(logits - logits.amax(-1, keepdim=True) + slack)


def with_remainder(gradient: Tensor, terms: Tensor) -> Tensor:
    """A softmax's gradient, where `terms` are the probabilities times their upstream gradients.

    A backward that also differentiates the subtracted maximum adds to one entry of each row or tile a
    sum that is zero but for rounding.
    """
    with in_float32(), estimating():
        return gradient + rounding_error((2 * terms.norm(dim=-1, keepdim=True)).expand_as(gradient))


class _Softmax(torch.autograd.Function):
    """With the backward that kernels use: from the result as it was stored."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor) -> Tensor:
        y = probabilities(scores)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> Tensor:
        y: Tensor = ctx.saved_tensors[0]
        terms = upstreams[0] * y
        return with_remainder(y * (upstreams[0] - terms.sum(-1, keepdim=True)), terms)


def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    # With no scale there is no product to store, though a kernel may still multiply by log2(e).
    with in_float32() if scale == 1 else nullcontext():
        scores = x * scale
    y: Tensor = _Softmax.apply(scores if mask is None else scores.where(mask, -math.inf))  # type: ignore[no-untyped-call]
    return y
