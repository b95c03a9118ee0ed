"""The mathematics that the attention ops share."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform.contract import in_float32, in_noisy_run, rounding_error

from ._scores import probabilities, with_remainder

Window = tuple[int, int] | None


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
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
    """q is [B,Hq,Sq,D], and k and v [B,Hkv,Sk,D]. `position` places each query among the keys: [...,Sq,1]."""
    k, v = (_shared_out(each, q.shape[1] // each.shape[1], q.shape[2]) for each in (k, v))
    key = torch.arange(k.shape[2])

    scores = q @ k.mT * scale
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if bias is not None:
        scores = scores + bias
    if alibi_slopes is not None:
        slopes = alibi_slopes[:, None, None]
        with in_float32():
            # Two products, since a causal kernel may add slope * key and leave the rest to the softmax.
            penalty = (slopes * position - slopes * key).abs()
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
    mixed: Tensor = _WeightedValues.apply(scores, v, q.detach(), k.detach(), scale, softcap)  # type: ignore[no-untyped-call]
    return mixed


def _shared_out(cached: Tensor, group: int, queries: int) -> Tensor:
    def summed_in_turn(share: Tensor) -> Tensor:
        # A kernel may sum over all the group's queries in one run, or add each head's share to the
        # stored gradient in turn.
        with in_float32():
            one_run = rounding_error(share * math.sqrt(group * queries / 2))
        return share + one_run + rounding_error(share * math.sqrt(group / 2))

    if group == 1:
        return cached
    copies = cached.repeat_interleave(group, 1)
    if group > 2 and copies.requires_grad and in_noisy_run():
        copies.register_hook(summed_in_turn)
    return copies


class _WeightedValues(torch.autograd.Function):
    """softmax(scores) @ v, with the backward that kernels use, so that the noise falls where theirs does."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, v: Tensor, q: Tensor, k: Tensor, scale: float, softcap: float | None
    ) -> Tensor:
        weights = probabilities(scores)
        mixed = weights @ v
        ctx.save_for_backward(scores, weights, v, mixed, q, k)
        ctx.scale, ctx.softcap = scale, softcap or 0.0
        return mixed

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        scores, weights, v, mixed, q, k = ctx.saved_tensors
        (upstream,) = upstreams
        if scores.shape[-1] and in_noisy_run():
            # A fused backward remakes the scores, rounding them anew, and divides by the sum that the
            # forward saved: its weights no longer add up to 1.
            with in_float32():
                typical_key = k.norm(dim=(-2, -1), keepdim=True) / math.sqrt(k.shape[-2] * k.shape[-1])
                terms = q.norm(dim=-1, keepdim=True) * typical_key * ctx.scale
                size = scores.amax(-1, keepdim=True).hypot(terms)
                # A fast tanh is off by a few units of 1, which the cap magnifies.
                summing = rounding_error((size * q.shape[-1] ** 0.5 + 4 * ctx.softcap).expand_as(scores))
            weights = weights.addcmul(weights, rounding_error(size.expand_as(scores)).add_(summing))
            upstream = upstream + upstream * rounding_error(size)
        # Where one key takes all the weight, this difference is nothing but rounding.
        of_weights = upstream @ v.mT
        of_scores = weights * (of_weights - (upstream * mixed).sum(-1, keepdim=True))
        if in_noisy_run():
            of_scores = with_remainder(of_scores, weights * of_weights)
        return of_scores, weights.mT @ upstream, None, None, None, None
