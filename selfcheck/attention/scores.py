"""From queries and keys to scores, under every option."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import LOG2_E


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

    def hidden(self, ahead: Tensor, tile: slice = slice(None)) -> Tensor:
        """`ahead` is how far each key of the tile lies after each query."""
        left, right = self.window or (-1, -1)
        hidden = ahead > 0 if self.causal else torch.zeros_like(ahead, dtype=torch.bool)
        if left != -1:
            hidden |= ahead < -left
        if right != -1:
            hidden |= ahead > right
        return hidden if self.mask is None else hidden | ~key_columns(self.mask, tile)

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
        return scores.masked_fill(self.hidden(ahead, tile) | (key >= keys), -math.inf), derivative

    def all_scores(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor | float]:
        return self.scores(q, k, slice(0, k.shape[2]))


Core = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]
"""Attention over [B,H,S,D] that also takes padded batches."""


def in_base_two(scoring: Scoring) -> Scoring:
    """log2(e) folded into every constant, so that the scores go straight to exp2."""
    slopes, bias = (
        None if table is None else table.float() * LOG2_E for table in (scoring.alibi_slopes, scoring.bias)
    )
    softcap = scoring.softcap and scoring.softcap * LOG2_E
    return replace(scoring, scale=scoring.scale * LOG2_E, softcap=softcap, alibi_slopes=slopes, bias=bias)


def keys_ahead(q: Tensor, k: Tensor) -> Tensor:
    queries, keys = q.shape[2], k.shape[2]
    return torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]


def per_query_head(cached: Tensor, heads: int) -> Tensor:
    return cached[:, torch.arange(heads) // (heads // cached.shape[1])]


def widened(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    group = q.shape[1] // k.shape[1]
    return q.float(), k.float().repeat_interleave(group, 1), v.float().repeat_interleave(group, 1)


def true_scores(q: Tensor, k: Tensor, **options: Any) -> Tensor:
    """[B,Hq,Sq,Sk] in float32, -inf where hidden."""
    queries, keys, _ = widened(q.detach(), k.detach(), k.detach())
    return Scoring(**options).all_scores(queries, keys)[0]


def sequence_scores(q: Tensor, k: Tensor, **options: Any) -> Tensor:
    """[Sq,Hq,Sk] for one sequence whose tokens come first."""
    return true_scores(q.transpose(0, 1)[None], k.transpose(0, 1)[None], **options)[0].transpose(0, 1)
