"""Correct attention kernels."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, SEQUENTIAL
from .._shared.types import HALVES, Kernel
from ..feed_forward.kernels import linear, matrix_unit_linear, split_k_linear
from .decoding import flashinfer_splits, vllm_partitions
from .kernels import (
    Attention,
    attention,
    tiled_attention,
    tiled_attention_varlen,
    tiled_paged_attention,
    tiled_self_attention,
)
from .ops import bucketed_paged, bucketed_varlen, dense, family, layer
from .scores import Core, Scoring
from .tiled import FLASH_2, FLASH_4, Flash, memory_efficient

catalogue = Catalogue()


class Eager(Attention):
    """Each step is stored in the case's dtype, apart from the softmax's insides."""

    def share(self, cached: Tensor, heads: int) -> Tensor:
        # Not by an index, whose backward would add up a group's heads in 16 bits.
        return cached.repeat_interleave(heads // cached.shape[1], 1)

    def scores(self, q: Tensor, k: Tensor, options: Scoring) -> Tensor:
        scores = q.float() @ k.float().mT * options.scale
        # Scores that float16 cannot hold belong in float32.
        fits = not scores.numel() or float(scores.detach().abs().max()) < torch.finfo(q.dtype).max / 2
        return scores.to(q.dtype) if fits else scores

    def adjust(self, scores: Tensor, ahead: Tensor, options: Scoring) -> Tensor:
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

    def scores(self, q: Tensor, k: Tensor, options: Scoring) -> Tensor:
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

catalogue.correct("attention", "key tiles in base 2, recomputed backward")(tiled_attention)
catalogue.correct("attention_varlen", "padded buckets of like lengths")(tiled_attention_varlen)
catalogue.correct("paged_attention", "packs the live slots, then key tiles")(tiled_paged_attention)
catalogue.correct("self_attention", "tiled projections around key tiles")(tiled_self_attention)


def _training(name: str, core: Core, project: Kernel, **declared: Any) -> None:
    catalogue.correct("attention", name, **declared)(dense(core))
    catalogue.correct("attention_varlen", name, **declared)(partial(bucketed_varlen, core))
    catalogue.correct("self_attention", name, **declared)(layer(dense(core), project))


_training("like FlashAttention 2: dK and dV stored per query head", FLASH_2, matrix_unit_linear)
_training("like FlashAttention 4: lazy rescaling, cubic exp2", FLASH_4, split_k_linear, dtypes=HALVES)
_training("like xformers: dS from stored weights, scaled first", memory_efficient, split_k_linear)

for name, core in {
    "like vLLM's v2: normalised weights rounded, partitions stored": vllm_partitions,
    "like FlashInfer: q scaled first, stored splits merged by their logs": flashinfer_splits,
}.items():
    catalogue.correct("paged_attention", name)(partial(bucketed_paged, core))
