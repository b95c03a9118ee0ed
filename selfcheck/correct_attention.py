"""Correct attention kernels."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from ._arithmetic import APPROXIMATE, SEQUENTIAL
from ._attention import Attention, Options, attention, family, kv_cache_write, per_query_head
from ._flash import Flash
from ._layers import linear

catalogue = Catalogue()


class Eager(Attention):
    """Each step is stored in the case's dtype, apart from the softmax's insides."""

    def share(self, cached: Tensor, heads: int) -> Tensor:
        return per_query_head(cached, heads)

    def scores(self, q: Tensor, k: Tensor, options: Options) -> Tensor:
        scores = q.float() @ k.float().mT * options.scale
        # Scores that float16 cannot hold belong in float32.
        fits = not scores.numel() or float(scores.detach().abs().max()) < torch.finfo(q.dtype).max / 2
        return scores.to(q.dtype) if fits else scores

    def adjust(self, scores: Tensor, ahead: Tensor, options: Options) -> Tensor:
        return super().adjust(scores, ahead, options).to(scores.dtype)

    def softmax(self, scores: Tensor) -> Tensor:
        return super().softmax(scores.float())

    def mix(self, weights: Tensor, v: Tensor) -> Tensor:
        return weights.to(v.dtype) @ v


class SplitKeys(Attention):
    """Parts of the keys are attended apart, then merged by their log-sum-exps."""

    def softmax(self, scores: Tensor) -> Tensor:
        parts = scores.chunk(3, -1)
        totals = [part.clamp_min(-1e30).logsumexp(-1, keepdim=True) for part in parts]
        shares = torch.cat(totals, -1).softmax(-1).split(1, -1)
        return torch.cat([attention.softmax(a) * b for a, b in zip(parts, shares, strict=True)], -1)

    def scores(self, q: Tensor, k: Tensor, options: Options) -> Tensor:
        root = math.sqrt(options.scale)
        return (q.float() * root) @ (k * root).mT


for name, kernels in {
    "eager steps": family(Eager()),
    "float32 throughout, split keys": family(SplitKeys(), linear),
    "flash, sequential sums": family(Flash(SEQUENTIAL), partial(linear, ops=SEQUENTIAL)),
    "flash, scaled operands, approximate functions": family(
        Flash(APPROXIMATE, tile=128, prescaled=True), partial(linear, ops=APPROXIMATE)
    ),
}.items():
    for op, kernel in kernels.items():
        catalogue.correct(op, name, plain=name == "eager steps")(kernel)

catalogue.correct("kv_cache_write", "in place", plain=True)(kv_cache_write)


@catalogue.correct("kv_cache_write", "into new caches, through a spare slot")
def _through_a_spare_slot(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, ...]:
    def write(new: Tensor, cache: Tensor) -> Tensor:
        rows = torch.cat([cache.flatten(0, 1), cache[0, :1]])
        rows[slots] = new
        return rows[:-1].view(cache.shape)

    return write(k, k_cache), write(v, v_cache)
