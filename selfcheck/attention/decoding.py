"""Decoding kernels, which attend to parts of the keys apart and then merge the results."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.arithmetic import in_blocks, one_by_one, stored
from .._shared.functions import fast_exp, finite_or_zero, flushed_exp2, inverse_or_zero
from .._shared.sums import lane_sum, step_size
from .scores import Scoring, in_base_two, widened

VLLM_PARTITION = 512


def partitioned(scores: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Scores as [B,H,partitions,Sq,size] and values as [B,H,partitions,size,D]."""
    size = min(size, scores.shape[-1])
    padded = F.pad(scores, (0, -scores.shape[-1] % size), value=-math.inf)
    return in_blocks(padded, size).transpose(2, 3), in_blocks(values.mT, size).movedim(2, -1)


def vllm_partitions(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """Paged attention v2: weights are normalised before they are rounded, and each partition is stored."""
    if not k.shape[2]:
        return torch.zeros_like(q)
    # vLLM's guard against an empty sum. It is lost in a 16-bit result, but is a bias in float32.
    guard = 0.0 if q.dtype == torch.float32 else 1e-6
    queries, keys, values = widened(q, k, v)
    scores, values = partitioned(scoring.all_scores(queries, keys)[0], values, VLLM_PARTITION)
    peaks = scores.amax(-1, keepdim=True)
    weights = fast_exp(scores - finite_or_zero(peaks))
    totals = lane_sum(weights, 128)
    parts = stored(stored(weights * inverse_or_zero(totals + guard), q.dtype) @ values, q.dtype)
    if parts.shape[2] == 1:
        return parts.squeeze(2).to(q.dtype)
    shares = totals * (peaks - finite_or_zero(peaks.amax(2, keepdim=True))).exp()
    inverse = inverse_or_zero(shares.sum(2, keepdim=True) + guard)
    return one_by_one(parts * shares * inverse, 2).squeeze(2).to(q.dtype)


def flashinfer_splits(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """Split-KV decoding: q is scaled in float32, and stored partial results merge by their base-2 logs."""
    if not k.shape[2]:
        return torch.zeros_like(q)
    queries, keys, values = widened(q, k, v)
    scoring = in_base_two(scoring)
    scores, _ = replace(scoring, scale=1.0).all_scores(queries * scoring.scale, keys)
    scores, values = partitioned(scores, values, step_size(k.shape[2], 32))
    peaks = finite_or_zero(scores.amax(-1, keepdim=True))
    weights = flushed_exp2(scores - peaks)
    totals = lane_sum(weights, 4)
    parts, log_sums = stored(weights @ values * inverse_or_zero(totals), q.dtype), peaks + totals.log2()
    shares = flushed_exp2(log_sums - finite_or_zero(log_sums.amax(2, keepdim=True)))
    return (one_by_one(parts * shares, 2) * inverse_or_zero(one_by_one(shares, 2))).squeeze(2).to(q.dtype)
