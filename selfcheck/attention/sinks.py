"""Attention that takes sinks and gives each row's log-sum-exp. Each kernel adds the sink elsewhere."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .._shared.arithmetic import APPROXIMATE, LOG2_E, stored
from .._shared.functions import finite_or_zero, flushed_exp2, inverse_or_zero
from .._shared.fused import Backward, fused
from .._shared.sums import lane_sum, split_k, tiles
from .._shared.types import Pair
from .scores import Scoring, in_base_two, widened
from .tiled import online, over_groups

SinkCore = Callable[[Tensor, Tensor, Tensor, Scoring, Tensor], Pair]
"""Over [B,H,S,D], with a sink of -inf where there is none. It gives the result and the log-sum-exp."""


def _softmax(scores: Tensor, sinks: Tensor) -> Pair:
    """The keys' weights, and the log of the denominator."""
    columns = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    peak = finite_or_zero(columns.detach().amax(-1, keepdim=True))
    weights = (columns - peak).exp()
    total = weights.sum(-1, keepdim=True)
    divisor = total.masked_fill(total == 0, 1)
    return weights[..., :-1] / divisor, (peak + divisor.log()).masked_fill(total == 0, -math.inf)[..., 0]


def as_a_column(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, sinks: Tensor) -> Pair:
    """float32 throughout."""
    queries, keys, values = widened(q, k, v)
    weights, lse = _softmax(scoring.all_scores(queries, keys)[0], sinks)
    return (weights @ values).to(q.dtype), lse


def as_a_stored_column(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, sinks: Tensor) -> Pair:
    """As models write it: the scores, the sinks and the weights are stored in the case's dtype."""
    queries, keys, values = widened(q, k, v)
    scores = stored(scoring.all_scores(queries, keys)[0], q.dtype)
    weights, lse = _softmax(scores, stored(sinks, q.dtype))
    return (stored(weights, q.dtype) @ values).to(q.dtype), lse


def after_the_splits(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, sinks: Tensor) -> Pair:
    """Three splits of the keys are stored apart. The merge takes the sink as a fourth."""
    queries, keys, values = widened(q, k, v)
    scores, no_sinks = scoring.all_scores(queries, keys)[0], torch.full_like(sinks, -math.inf)
    parts, logs = [], []
    for split, its_values in zip(scores.tensor_split(3, -1), values.tensor_split(3, 2), strict=True):
        weights, lse = _softmax(split, no_sinks)
        parts.append(stored(stored(weights, q.dtype) @ its_values, q.dtype))
        logs.append(lse)
    shares, lse = _softmax(torch.stack(logs, -1), sinks)
    return (torch.stack(parts, -1) * shares[..., None, :]).sum(-1).to(q.dtype), lse


def in_the_epilogue(prescaled: bool) -> SinkCore:
    """Key tiles in base 2, and a backward from the saved log-sum-exp. A `prescaled` q is stored again."""

    def core(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, sinks: Tensor) -> Pair:
        saved: list[Tensor] = []

        def run(q: Tensor, k: Tensor, v: Tensor, sinks: Tensor) -> tuple[Tensor, Backward]:
            queries, keys, values = widened(q, k, v)
            binary, sink = in_base_two(scoring), sinks[:, None, None] * LOG2_E
            if prescaled:
                scaled = stored(queries * binary.scale, q.dtype)
                scores, cap_slope = replace(binary, scale=1.0).all_scores(scaled, keys)
            else:
                scores, cap_slope = binary.all_scores(queries, keys)
            mixed, shift, total = online(
                q, lambda tile: scores[..., tile], values, tiles(k.shape[2])[::-1], flushed_exp2
            )
            shift = shift.masked_fill(total == 0, -math.inf)
            peak = finite_or_zero(torch.maximum(shift, sink))
            decay = flushed_exp2(shift - peak)
            total = total * decay + flushed_exp2(sink - peak)
            out = (mixed * (decay * inverse_or_zero(total))).to(q.dtype)
            saved.append(peak * math.log(2) + APPROXIMATE.log(total))
            log_sum = finite_or_zero(peak + total.log2())

            def backward(grad: Tensor) -> list[Tensor]:
                wide, weights = grad.float(), flushed_exp2(scores - log_sum)
                delta = lane_sum(wide * out.float(), 8)
                d_scores = stored(weights * (wide @ values.mT - delta) * cap_slope, q.dtype)
                return [
                    split_k(d_scores, keys) * scoring.scale,
                    over_groups(d_scores.mT @ queries * scoring.scale, k),
                    over_groups(stored(weights, q.dtype).mT @ wide, v),
                    -(flushed_exp2(sink - log_sum) * delta).sum((0, 2, 3)),
                ]

            return out, backward

        return fused(run, q, k, v, sinks), saved[0][..., 0]

    return core
