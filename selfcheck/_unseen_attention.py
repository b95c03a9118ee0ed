"""The unseen batch's attention: online softmax over key tiles, with a recomputing backward."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._unseen_tiles import buckets, exp, finite_or_zero, in_row_order, padded_rows, row_sum, tiles


def key_columns(table: Tensor, tile: slice) -> Tensor:
    return table if table.shape[-1] == 1 else table[..., tile]


@dataclass
class Scoring:
    """Turns products of queries and keys into scores. The lengths are for padded batches, [B,1,1,1]."""

    scale: float
    causal: bool = False
    window: tuple[int, int] | None = None
    alibi_slopes: Tensor | None = None
    softcap: float | None = None
    mask: Tensor | None = None
    bias: Tensor | None = None
    lengths: tuple[Tensor, Tensor] | None = None

    def scores(self, q: Tensor, k: Tensor, tile: slice) -> tuple[Tensor, Tensor | float]:
        """A tile's scores (-inf where hidden), and the soft cap's derivative."""
        scores = (q @ k[:, :, tile].mT) * self.scale
        derivative: Tensor | float = 1.0
        if self.softcap:
            squashed = torch.tanh(scores * (1 / self.softcap))
            scores, derivative = squashed * self.softcap, 1 - squashed * squashed
        if self.bias is not None:
            scores = scores + key_columns(self.bias, tile).float()
        queries, keys = self.lengths or (q.shape[2], k.shape[2])
        key = torch.arange(tile.start, tile.stop)
        ahead = key - (torch.arange(q.shape[2])[:, None] + (keys - queries))
        if self.alibi_slopes is not None:
            scores = scores - self.alibi_slopes[:, None, None] * ahead.abs()
        left, right = self.window or (-1, -1)
        visible = key < keys
        if self.causal:
            visible = visible & (ahead <= 0)
        if left != -1:
            visible = visible & (ahead >= -left)
        if right != -1:
            visible = visible & (ahead <= right)
        if self.mask is not None:
            visible = visible & key_columns(self.mask, tile)
        return scores.masked_fill(~visible, -math.inf), derivative


def widened(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    group = q.shape[1] // k.shape[1]
    return q.float(), k.float().repeat_interleave(group, 1), v.float().repeat_interleave(group, 1)


class Flash(torch.autograd.Function):
    """The operands of every product are rounded to the inputs' dtype, as on tensor cores."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
        queries, keys, values = widened(q, k, v)
        peak = queries.new_full((*q.shape[:-1], 1), -math.inf)
        total, mixed = torch.zeros_like(peak), queries.new_zeros(q.shape)
        for tile in tiles(k.shape[2]):
            scores, _ = scoring.scores(queries, keys, tile)
            higher = torch.maximum(peak, scores.amax(-1, keepdim=True))
            shift = finite_or_zero(higher)
            weights, decay = exp(scores - shift), exp(peak - shift)
            total = total * decay + weights.sum(-1, keepdim=True)
            mixed = mixed * decay + weights.to(q.dtype).float() @ values[:, :, tile]
            peak = higher
        inverse = total.reciprocal().masked_fill(total == 0, 0.0)
        out = (mixed * inverse).to(q.dtype)
        ctx.save_for_backward(q, k, v, out, finite_or_zero(peak), inverse)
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
            weights = exp(scores - peak) * inverse
            d_v[:, :, tile] = weights.to(q.dtype).float().mT @ wide
            d_scores = (weights * (wide @ values[:, :, tile].mT - delta) * derivative).to(q.dtype).float()
            d_q += d_scores @ keys[:, :, tile]
            d_k[:, :, tile] = d_scores.mT @ queries
        heads = (k.shape[1], q.shape[1] // k.shape[1])
        d_k, d_v = d_k.unflatten(1, heads).sum(2), d_v.unflatten(1, heads).sum(2)
        scale = ctx.scoring.scale
        return (d_q * scale).to(q.dtype), (d_k * scale).to(q.dtype), d_v.to(q.dtype), None


def flash(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    out: Tensor = Flash.apply(q, k, v, scoring)  # type: ignore[no-untyped-call]
    return out


Core = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]


def packed(
    core: Core, q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
) -> Tensor:
    """Packed sequences through a dense kernel, those of like lengths in one padded batch."""
    q_lengths, k_lengths = cu_seqlens_q.diff().long(), cu_seqlens_k.diff().long()
    results, places = [], []
    for chosen in buckets(q_lengths, k_lengths):
        q_rows, real = padded_rows(cu_seqlens_q[chosen], q_lengths[chosen])
        k_rows, _ = padded_rows(cu_seqlens_k[chosen], k_lengths[chosen])
        lengths = q_lengths[chosen, None, None, None], k_lengths[chosen, None, None, None]
        queries, keys, values = (part.transpose(1, 2) for part in (q[q_rows], k[k_rows], v[k_rows]))
        results.append(core(queries, keys, values, Scoring(**options, lengths=lengths)).transpose(1, 2)[real])
        places.append(q_rows[real])
    return in_row_order(results, places)
