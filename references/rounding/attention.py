"""How correct kernels round attention."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from .. import _attention
from .softmax import probabilities, with_remainder
from .substitution import with_steps

# In a short split of the keys, one large value weighs more than it does in the whole row.
_SPLITS = 3
# A score's rounding past which the weights' errors are no longer in proportion to the weights.
_COARSE_SCORE = 2


def _alibi_penalty(slopes: Tensor, position: Tensor, key: Tensor) -> Tensor:
    # Two products, since a causal kernel may add slope * key and leave the rest to the softmax.
    return (slopes * position - slopes * key).abs()


_scores = with_steps(_attention.attention_scores, _alibi_penalty=_alibi_penalty)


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
) -> _attention.Result:
    k, v = _for_each_query_head(k, q), _for_each_query_head(v, q)
    scores, v = _attention.with_sinks(_scores(q, k, scale, position, **options), v, sinks)
    shifted = scores if sinks is None else _below_the_sink(scores)
    with in_float32(), estimating():
        # A fast tanh is off by a few units of 1, which the cap magnifies.
        slack = q.new_full((), 4 * (options.get("softcap") or 0.0))
        if (slopes := options.get("alibi_slopes")) is not None:
            # With slope * key left in, both the scores and the saved sum are rounded at that size.
            slack = slack + 3 * (slopes[:, None, None] * position).abs()
    mixed: Tensor = _WeightedValues.apply(shifted, v, q.detach(), k.detach(), scale, slack)  # type: ignore[no-untyped-call]
    return (mixed, _log_sum_exp(scores.detach(), k.shape[-2])) if return_lse else mixed


def scaled_last(model: Callable[..., _attention.Result]) -> Callable[..., _attention.Result]:
    """With an 8-bit cache, a kernel may store its result before it applies `v_scale`, and underflow."""

    @wraps(model)
    def with_underflow(**arguments: Any) -> _attention.Result:
        result = model(**arguments)
        if (scale := arguments.get("v_scale")) is None:
            return result
        y, *rest = result if isinstance(result, tuple) else (result,)
        error = rounding_error(torch.zeros_like(y))
        with in_float32():
            y = y + 2 * error * scale
        return (y, rest[0]) if rest else y

    return with_underflow


def _below_the_sink(scores: Tensor) -> Tensor:
    """gpt-oss stores each score less its row's maximum. A sink above them all makes that rounding coarser."""
    if scores.shape[-1] == 1:
        return scores
    with in_float32():
        gap = (scores.detach()[..., -1:] - scores.detach()[..., :-1].amax(-1, keepdim=True)).relu()
    error = F.pad(rounding_error(gap.expand_as(scores[..., :-1])), (0, 1))
    with in_float32():
        return scores + error


def _log_sum_exp(scores: Tensor, keys: int) -> Tensor:
    """A column past the keys is the sink's."""
    if not scores.shape[-1]:
        return scores.new_full(scores.shape[:-1], -math.inf)
    with in_float32():
        top = scores.amax(-1).nan_to_num(neginf=0)
        weights = (scores - top[..., None]).exp()
        total = weights.sum(-1)
        with estimating():
            mean_score = (weights * scores.where(weights > 0, 0))[..., :keys].sum(-1) / total.clamp_min(1)
    # The weights may be rounded before they are summed. And a query that is scaled, then rounded, moves
    # all its scores together: the softmax does not notice that, but this sum does.
    slack = rounding_error(mean_score.abs() * 2 + 1)
    with in_float32():
        return top + total.log() + slack


def _for_each_query_head(cached: Tensor, q: Tensor) -> Tensor:
    group, queries = q.shape[1] // cached.shape[1], q.shape[2]

    def summed_in_turn(share: Tensor) -> Tensor:
        # A kernel may sum over all the group's queries in one run, or add each head's share to the
        # stored gradient in turn.
        with in_float32():
            one_run = rounding_error(share * math.sqrt(group * queries / 2))
        return share + one_run + rounding_error(share * math.sqrt(group / 2))

    copies = _attention.for_each_query_head(cached, q)
    if group > 2 and copies.requires_grad:
        copies.register_hook(summed_in_turn)
    return copies


def _own_mean_error(weights: Tensor, sum_size: Tensor, upstream: Tensor) -> Tensor:
    """A kernel takes the mean of some keys, as it was stored, from their scores' gradients."""
    with in_float32(), estimating():
        size = (upstream * sum_size).norm(dim=-1, keepdim=True) / weights.sum(-1, keepdim=True)
    return weights * rounding_error(size.nan_to_num(0, 0, 0))


def _split_mean_error(weights: Tensor, v: Tensor, upstream: Tensor) -> Tensor:
    errors = []
    for part, values in zip(weights.tensor_split(_SPLITS, -1), v.tensor_split(_SPLITS, -2), strict=True):
        with in_float32(), estimating():
            # Its terms may cancel, and each is rounded at its own size.
            sum_size = (part @ values).hypot((part.square() @ values.square()).abs().sqrt())
        errors.append(_own_mean_error(part, sum_size, upstream))
    return torch.cat(errors, -1)


def _tied_weights(weights: Tensor, scores: Tensor) -> Tensor | None:
    """Errors of the weights where a score's rounding is well over 1, so that any key near the best may tie.

    A noisy run gives such a row's weight to one key, and all runs together would leave most keys out.
    """
    if not scores.numel():
        return None
    top = scores.amax(-1, keepdim=True).nan_to_num(neginf=0)
    if not ((reach := rounding_error(top).abs()) > _COARSE_SCORE).any():
        return None
    with in_float32(), estimating():
        signs = rounding_error(torch.ones_like(scores)).sign()
        tied = ((scores - top) / (2 * reach)).exp() * (1 - weights) * signs
        return tied.where(reach > _COARSE_SCORE, 0)


class _WeightedValues(torch.autograd.Function):
    """softmax(scores) @ v, with the backward that kernels use, so that the noise falls where theirs does."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, v: Tensor, q: Tensor, k: Tensor, scale: float, slack: Tensor
    ) -> Tensor:
        """The scores that the backward remakes are also off by a float32 rounding of `slack`."""
        weights = probabilities(scores)
        mixed = weights @ v
        ctx.save_for_backward(scores, weights, v, mixed, q, k)
        tied = _tied_weights(weights, scores)
        ctx.scale, ctx.slack, ctx.tied = scale, slack, tied
        if tied is None:
            return mixed
        with in_float32(), estimating():
            return mixed + (tied @ v - tied.sum(-1, keepdim=True) * mixed)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        scores, weights, v, mixed, q, k = ctx.saved_tensors
        (upstream,) = upstreams
        if keys := k.shape[-2]:
            # A fused backward remakes the scores, rounding them anew, and divides by the sum that the
            # forward saved: its weights no longer add up to 1.
            with in_float32(), estimating():
                typical_key = k.norm(dim=(-2, -1), keepdim=True) / math.sqrt(keys * k.shape[-1])
                terms = q.norm(dim=-1, keepdim=True) * typical_key * ctx.scale
                size = scores[..., :keys].amax(-1, keepdim=True).hypot(terms)
                summing = rounding_error((size * q.shape[-1] ** 0.5 + ctx.slack).expand_as(scores))
                if scores.shape[-1] > keys:
                    # The saved sum is rounded at the size of a sink that dominates it.
                    summing = summing + rounding_error(2 * scores.amax(-1, keepdim=True))
            weights = weights.addcmul(weights, rounding_error(size.expand_as(scores)).add_(summing))
            weights = weights if ctx.tied is None else weights + ctx.tied
            upstream = upstream + upstream * rounding_error(size)
        # Where one key takes all the weight, this difference is nothing but rounding.
        of_weights = upstream @ v.mT
        of_scores = weights * (of_weights - (upstream * mixed).sum(-1, keepdim=True))
        of_scores = with_remainder(of_scores, weights * of_weights)
        if keys:
            # With splits merged by their logs, a split's own mean is subtracted, and added back times a
            # weight that was rounded apart.
            with in_float32(), estimating():
                typical = of_weights.norm(dim=-1, keepdim=True) * size / math.sqrt(keys)
                of_scores = of_scores + rounding_error((weights - weights * weights) * typical)
        if scores.shape[-1] > keys > 0:
            # A kernel that scales its result by the keys' share stores that share, which may underflow.
            with in_float32(), estimating():
                reach = 4 * v.norm(dim=-1).amax(-1)[..., None, None] * scores.isfinite()
            of_scores = of_scores + rounding_error(torch.zeros_like(scores)) * reach
            of_keys = weights[..., :keys]
            whole = _own_mean_error(of_keys, mixed, upstream)
            in_splits = _split_mean_error(of_keys, v[..., :keys, :], upstream)
            of_scores = of_scores + F.pad(whole, (0, 1)) + F.pad(in_splits, (0, 1))
        return of_scores, weights.mT @ upstream, None, None, None, None
