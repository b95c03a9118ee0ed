"""Attention over [B,H,S,D], rounded where FlashAttention, xformers, vLLM and FlashInfer round."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ._arithmetic import LOG2_E, Backward, fused, in_blocks, one_by_one, stored
from ._production_functions import cubic_exp2, fast_exp, flushed_exp2
from ._production_sums import lane_sum, split_k, step_size
from ._unseen_attention import Core, Scoring, widened
from ._unseen_tiles import finite_or_zero

# In powers of two: how far a row's maximum may grow before FlashAttention 4 rescales.
RESCALE_THRESHOLD = 8.0
VLLM_PARTITION = 512


def in_base_two(scoring: Scoring) -> Scoring:
    """log2(e) folded into every constant, so that the scores go straight to exp2."""
    slopes, bias = (
        None if table is None else table.float() * LOG2_E for table in (scoring.alibi_slopes, scoring.bias)
    )
    softcap = scoring.softcap and scoring.softcap * LOG2_E
    return replace(scoring, scale=scoring.scale * LOG2_E, softcap=softcap, alibi_slopes=slopes, bias=bias)


def all_scores(q: Tensor, k: Tensor, scoring: Scoring) -> tuple[Tensor, Tensor | float]:
    return scoring.scores(q, k, slice(0, k.shape[2]))


def key_tiles(keys: int, unit: int) -> list[slice]:
    size = step_size(keys, unit)
    return [slice(start, start + size) for start in range(0, keys, size)]


def inverse_or_zero(total: Tensor) -> Tensor:
    return total.reciprocal().masked_fill(total == 0, 0.0)


def partly_cubic_exp2(x: Tensor) -> Tensor:
    """A quarter of the columns take the polynomial, which relieves the exponential unit."""
    y, emulated = flushed_exp2(x), torch.arange(x.shape[-1]) % 16 >= 12
    y[..., emulated] = cubic_exp2(x[..., emulated])
    return y


def online(
    scores: Tensor,
    values: Tensor,
    dtype: torch.dtype,
    tiles: list[slice],
    exp2: Callable[[Tensor], Tensor] = flushed_exp2,
    threshold: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """From base-2 scores: the float32 result, each row's shift, and its sum of shifted weights."""
    peak = scores.new_full((*scores.shape[:-1], 1), -math.inf)
    total, mixed = torch.zeros_like(peak), peak.new_zeros((*scores.shape[:-1], values.shape[-1]))
    for tile in tiles:
        highest = scores[..., tile].amax(-1, keepdim=True)
        higher = torch.where(highest - peak > threshold, highest, peak)
        shift = finite_or_zero(higher)
        weights, decay = exp2(scores[..., tile] - shift), flushed_exp2(peak - shift)
        total = total * decay + weights.sum(-1, keepdim=True)
        mixed = mixed * decay + stored(weights, dtype) @ values[:, :, tile]
        peak = higher
    return mixed * inverse_or_zero(total), finite_or_zero(peak), total


def score_gradient(grad: Tensor, out: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """The softmax's row term comes from the stored result, as in every fused backward."""
    wide = grad.float()
    return weights * (wide @ values.mT - lane_sum(wide * out.float(), 8))


def over_groups(per_head: Tensor, like: Tensor) -> Tensor:
    kv_heads = like.shape[1]
    return torch.unflatten(per_head, 1, (kv_heads, per_head.shape[1] // kv_heads)).sum(2).to(like.dtype)


def flash_core(version: int) -> Core:
    """Key tiles from last to first, and a backward that starts from the log of each row's sum.

    Version 2 stores dK and dV for each query head and then adds up the group.
    Version 4 rescales lazily and evaluates some exponentials by a cubic.
    """
    exp2, threshold = (partly_cubic_exp2, RESCALE_THRESHOLD) if version == 4 else (flushed_exp2, 0.0)

    def core(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
        def run(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Backward]:
            queries, keys, values = widened(q, k, v)
            scores, cap_slope = all_scores(queries, keys, in_base_two(scoring))
            tiles = key_tiles(k.shape[2], 128 if version == 4 else 64)[::-1]
            mixed, shift, total = online(scores, values, q.dtype, tiles, exp2, threshold)
            out, log_sum = mixed.to(q.dtype), finite_or_zero(shift + total.log2())

            def backward(grad: Tensor) -> list[Tensor]:
                weights = flushed_exp2(scores - log_sum)
                d_scores = stored(score_gradient(grad, out, values, weights) * cap_slope, q.dtype)
                d_q = split_k(d_scores, keys) * scoring.scale
                d_k = d_scores.mT @ queries * scoring.scale
                d_v = stored(weights, q.dtype).mT @ grad.float()
                if version == 2:
                    d_k, d_v = stored(d_k, q.dtype), stored(d_v, q.dtype)
                return [d_q.to(q.dtype), over_groups(d_k, k), over_groups(d_v, v)]

            return out, backward

        return fused(run, q, k, v)

    return core


FLASH_2, FLASH_4 = flash_core(2), flash_core(4)


def memory_efficient(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """After xformers: finished scores go to base 2, and dS is scaled before it is rounded."""

    def run(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Backward]:
        queries, keys, values = widened(q, k, v)
        natural, cap_slope = all_scores(queries, keys, scoring)
        scores = natural * LOG2_E
        mixed, shift, total = online(scores, values, q.dtype, key_tiles(k.shape[2], 32))
        out = mixed.to(q.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            # The weights pass through shared memory, so dS is formed from their rounded values.
            weights = stored(flushed_exp2(scores - shift) * inverse_or_zero(total), q.dtype)
            d_scores = stored(score_gradient(grad, out, values, weights) * cap_slope * scoring.scale, q.dtype)
            d_k, d_v = split_k(d_scores.mT, queries), split_k(weights.mT, grad)
            return [(d_scores @ keys).to(q.dtype), over_groups(d_k, k), over_groups(d_v, v)]

        return out, backward

    return fused(run, q, k, v)


def partitioned(scores: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Scores as [B,H,partitions,Sq,size] and values as [B,H,partitions,size,D]."""
    size = min(size, scores.shape[-1])
    padded = torch.nn.functional.pad(scores, (0, -scores.shape[-1] % size), value=-math.inf)
    return in_blocks(padded, size).transpose(2, 3), in_blocks(values.mT, size).movedim(2, -1)


def vllm_partitions(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """Paged attention v2: weights are normalised before they are rounded, and each partition is stored."""
    if not k.shape[2]:
        return torch.zeros_like(q)
    # vLLM's guard against an empty sum. It is lost in a 16-bit result, but is a bias in float32.
    guard = 0.0 if q.dtype == torch.float32 else 1e-6
    queries, keys, values = widened(q, k, v)
    scores, values = partitioned(all_scores(queries, keys, scoring)[0], values, VLLM_PARTITION)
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
    scores, _ = all_scores(queries * scoring.scale, keys, replace(scoring, scale=1.0))
    scores, values = partitioned(scores, values, step_size(k.shape[2], 32))
    peaks = finite_or_zero(scores.amax(-1, keepdim=True))
    weights = flushed_exp2(scores - peaks)
    totals = lane_sum(weights, 4)
    parts, log_sums = stored(weights @ values * inverse_or_zero(totals), q.dtype), peaks + totals.log2()
    shares = flushed_exp2(log_sums - finite_or_zero(log_sums.amax(2, keepdim=True)))
    return (one_by_one(parts * shares, 2) * inverse_or_zero(one_by_one(shares, 2))).squeeze(2).to(q.dtype)
