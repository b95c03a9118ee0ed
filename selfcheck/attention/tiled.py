"""Attention over tiles of keys, with running maxima and sums. Each kernel rounds in other places."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, LOG2_E, Arithmetic, stored
from .._shared.functions import cubic_exp2, exp_by_exp2, finite_or_zero, flushed_exp2, inverse_or_zero
from .._shared.fused import Backward, fused
from .._shared.sums import cut, lane_sum, row_sum, split_k, tiles
from .scores import Core, Scoring, in_base_two, keys_ahead, per_query_head, widened

# Tiles grow with the keys, to keep the loop short.
_MOST_TILES = 12
# In powers of two: how far a row's maximum may grow before FlashAttention 4 rescales.
RESCALE_THRESHOLD = 8.0


def online(
    q: Tensor,
    scores_of: Callable[[slice], Tensor],
    v: Tensor,
    key_tiles: Iterable[slice],
    exp: Callable[[Tensor], Tensor],
    *,
    weight_exp: Callable[[Tensor], Tensor] | None = None,
    threshold: float = 0.0,
    ops: Arithmetic = EXACT,
) -> tuple[Tensor, Tensor, Tensor]:
    """The float32 result before its division, each row's shift, and its sum of shifted weights.

    The weights are stored in q's dtype before they meet v. A row's shift moves when its maximum has grown
    by more than `threshold`.
    """
    peak = torch.full((*q.shape[:-1], 1), -math.inf)
    total, mixed = torch.zeros_like(peak), torch.zeros(*q.shape[:-1], v.shape[-1])
    for tile in key_tiles:
        scores = scores_of(tile)
        highest = scores.amax(-1, keepdim=True)
        higher = torch.where(highest - peak > threshold, highest, peak)
        shift = finite_or_zero(higher)
        weights, decay = (weight_exp or exp)(scores - shift), exp(peak - shift)
        total = total * decay + ops.sum(weights)
        mixed = mixed * decay + ops.matmul(stored(weights, q.dtype), v[:, :, tile].float())
        peak = higher
    return mixed, finite_or_zero(peak), total


def over_groups(per_head: Tensor, like: Tensor) -> Tensor:
    kv_heads = like.shape[1]
    return torch.unflatten(per_head, 1, (kv_heads, per_head.shape[1] // kv_heads)).sum(2)


@dataclass(frozen=True)
class Flash:
    """In any style of arithmetic, with a backward from the saved log-sum-exp."""

    ops: Arithmetic = EXACT
    tile: int = 32
    prescaled: bool = False
    """The scale goes into q, which is stored again; the backward puts it into k instead."""

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, **given: Any) -> Tensor:
        options, ahead = Scoring(**given), keys_ahead(q, k)
        # Each query head's gradient is stored before its group's are summed.
        k, v = (per_query_head(each.float(), q.shape[1]).to(q.dtype) for each in (k, v))
        return fused(lambda *inputs: self._run(options, ahead, *inputs), q, k, v)

    def _scores(self, q: Tensor, k: Tensor, options: Scoring, ahead: Tensor) -> tuple[Tensor, Tensor | float]:
        """In powers of two, with the soft cap's slope."""
        factor = options.scale * LOG2_E
        if self.prescaled:
            scores = self.ops.matmul(stored(q.float() * factor, q.dtype), k.float().mT)
        else:
            scores = self.ops.matmul(q.float(), k.float().mT) * factor
        slope: Tensor | float = 1.0
        if options.softcap is not None:
            tanh = self.ops.tanh(scores / (options.softcap * LOG2_E))
            scores, slope = tanh * (options.softcap * LOG2_E), 1 - tanh * tanh
        if options.bias is not None:
            scores = scores + options.bias.float() * LOG2_E
        if options.alibi_slopes is not None:
            # Under a causal mask the query's own position is common to its row, and can be left out.
            distance = -torch.arange(ahead.shape[1]) if options.causal else ahead.abs()
            scores = scores - (options.alibi_slopes * LOG2_E)[:, None, None] * distance
        return scores.masked_fill(options.hidden(ahead), -math.inf), slope

    def _run(self, options: Scoring, ahead: Tensor, *inputs: Tensor) -> tuple[Tensor, Backward]:
        (q, k, v), ops = inputs, self.ops
        scores, _ = self._scores(q, k, options, ahead)
        key_tiles = cut(k.shape[2], max(self.tile, k.shape[2] // _MOST_TILES))[::-1]
        mixed, top, total = online(q, lambda tile: scores[..., tile], v, key_tiles, torch.exp2, ops=ops)
        total = total.masked_fill(total == 0, 1)
        y, log_total = (mixed * ops.reciprocal(total)).to(q.dtype), top + total.log2()

        def backward(dy: Tensor) -> list[Tensor]:
            if self.prescaled:
                keys = stored(k.float() * (options.scale * LOG2_E), k.dtype)
                unscaled = replace(options, scale=1 / LOG2_E)
                scores, slope = self._scores(q, keys, unscaled, ahead)
            else:
                scores, slope = self._scores(q, k, options, ahead)
            dy, weights = dy.float(), (scores - log_total).exp2()
            dweights = ops.matmul(dy, v.float().mT) - ops.sum(dy * y)
            dscores = stored(weights * dweights * slope, q.dtype)
            return [
                ops.matmul(dscores, k.float()) * options.scale,
                ops.matmul(dscores.mT, q.float()) * options.scale,
                ops.matmul(stored(weights, q.dtype).mT, dy),
            ]

        return y, backward


class _Recomputing(torch.autograd.Function):
    """Holds one tile of scores at a time. The operands of every product are rounded, as on tensor cores."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
        queries, keys, values = widened(q, k, v)
        mixed, shift, total = online(
            q, lambda tile: scoring.scores(queries, keys, tile)[0], values, tiles(k.shape[2]), exp_by_exp2
        )
        inverse = inverse_or_zero(total)
        out = (mixed * inverse).to(q.dtype)
        ctx.save_for_backward(q, k, v, out, shift, inverse)
        ctx.scoring = scoring
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        q, k, v, out, peak, inverse = ctx.saved_tensors
        queries, keys, values = widened(q, k, v)
        wide = grad.float()
        delta = row_sum(wide * out.float())
        d_q, d_k, d_v = (part.new_zeros(part.shape) for part in (queries, keys, values))
        for tile in tiles(k.shape[2]):
            scores, derivative = ctx.scoring.scores(queries, keys, tile)
            weights = exp_by_exp2(scores - peak) * inverse
            d_v[:, :, tile] = weights.to(q.dtype).float().mT @ wide
            d_scores = (weights * (wide @ values[:, :, tile].mT - delta) * derivative).to(q.dtype).float()
            d_q += d_scores @ keys[:, :, tile]
            d_k[:, :, tile] = d_scores.mT @ queries
        scale = ctx.scoring.scale
        return (
            (d_q * scale).to(q.dtype),
            (over_groups(d_k, k) * scale).to(k.dtype),
            over_groups(d_v, v).to(v.dtype),
            None,
        )


def tiled_core(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    out: Tensor = _Recomputing.apply(q, k, v, scoring)  # type: ignore[no-untyped-call]
    return out


def partly_cubic_exp2(x: Tensor) -> Tensor:
    """A quarter of the columns take the polynomial, which relieves the exponential unit."""
    y, emulated = flushed_exp2(x), torch.arange(x.shape[-1]) % 16 >= 12
    y[..., emulated] = cubic_exp2(x[..., emulated])
    return y


def score_gradient(grad: Tensor, out: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """The softmax's row term comes from the stored result, as in every fused backward."""
    wide = grad.float()
    return weights * (wide @ values.mT - lane_sum(wide * out.float(), 8))


def flash_core(version: int) -> Core:
    """Key tiles from last to first, and a backward that starts from the log of each row's sum.

    Version 2 stores dK and dV for each query head and then adds up the group.
    Version 4 rescales lazily and evaluates some exponentials by a cubic.
    """
    exp2, threshold = (partly_cubic_exp2, RESCALE_THRESHOLD) if version == 4 else (flushed_exp2, 0.0)

    def core(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
        def run(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Backward]:
            queries, keys, values = widened(q, k, v)
            scores, cap_slope = in_base_two(scoring).all_scores(queries, keys)
            key_tiles = tiles(k.shape[2], 128 if version == 4 else 64)[::-1]
            mixed, shift, total = online(
                q,
                lambda tile: scores[..., tile],
                values,
                key_tiles,
                flushed_exp2,
                weight_exp=exp2,
                threshold=threshold,
            )
            out, log_sum = (mixed * inverse_or_zero(total)).to(q.dtype), finite_or_zero(shift + total.log2())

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
        natural, cap_slope = scoring.all_scores(queries, keys)
        scores = natural * LOG2_E
        mixed, shift, total = online(
            q, lambda tile: scores[..., tile], values, tiles(k.shape[2], 32), flushed_exp2
        )
        out = (mixed * inverse_or_zero(total)).to(q.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            # The weights pass through shared memory, so dS is formed from their rounded values.
            weights = stored(flushed_exp2(scores - shift) * inverse_or_zero(total), q.dtype)
            d_scores = stored(score_gradient(grad, out, values, weights) * cap_slope * scoring.scale, q.dtype)
            d_k, d_v = split_k(d_scores.mT, queries), split_k(weights.mT, grad)
            return [(d_scores @ keys).to(q.dtype), over_groups(d_k, k), over_groups(d_v, v)]

        return out, backward

    return fused(run, q, k, v)
