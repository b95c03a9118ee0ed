"""The correct attention kernels that faults are planted in."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..feed_forward.kernels import tiled_linear
from .ops import bucketed_paged, bucketed_varlen, dense, family, layer
from .scores import Scoring, keys_ahead, per_query_head
from .tiled import tiled_core


class Attention:
    """float32 throughout, step by step, so that a variant or a fault can replace one step."""

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, **given: Any) -> Tensor:
        options, ahead = Scoring(**given), self.ahead(q, k)
        k, v = self.share(k, q.shape[1]), self.share(v, q.shape[1])
        scores = self.hide(self.adjust(self.scores(q, k, options), ahead, options), options.hidden(ahead))
        return self.mix(self.softmax(scores) if k.shape[2] else scores, v).to(q.dtype)

    def ahead(self, q: Tensor, k: Tensor) -> Tensor:
        return keys_ahead(q, k)

    def share(self, cached: Tensor, heads: int) -> Tensor:
        return per_query_head(cached.float(), heads)

    def scores(self, q: Tensor, k: Tensor, options: Scoring) -> Tensor:
        return q.float() @ k.mT * options.scale

    def cap(self, scores: Tensor, softcap: float) -> Tensor:
        return softcap * torch.tanh(scores / softcap)

    def penalty(self, slopes: Tensor, ahead: Tensor) -> Tensor:
        return slopes[:, None, None] * ahead.abs()

    def adjust(self, scores: Tensor, ahead: Tensor, options: Scoring) -> Tensor:
        if options.softcap is not None:
            scores = self.cap(scores, options.softcap)
        if options.bias is not None:
            scores = scores + options.bias
        return scores if options.alibi_slopes is None else scores - self.penalty(options.alibi_slopes, ahead)

    def hide(self, scores: Tensor, hidden: Tensor) -> Tensor:
        return scores.masked_fill(hidden, -math.inf)

    def softmax(self, scores: Tensor) -> Tensor:
        empty = scores.amax(-1, keepdim=True) == -math.inf
        return scores.masked_fill(empty, 0).softmax(-1) * ~empty

    def mix(self, weights: Tensor, v: Tensor) -> Tensor:
        return weights @ v


attention = Attention()
CORRECT = family(attention)
OPERANDS = {
    "attention": "q k v bias alibi_slopes mask",
    "attention_varlen": "q k v cu_seqlens_k",
    "paged_attention": "q k_cache v_cache seq_lens block_table",
    "self_attention": "x qkv_bias out_weight mask qkv_weight",
}
FORWARD_ONLY: tuple[str, ...] = ("paged_attention",)

tiled_attention = dense(tiled_core)
tiled_attention_varlen = partial(bucketed_varlen, tiled_core)
tiled_paged_attention = partial(bucketed_paged, tiled_core)
tiled_self_attention = layer(tiled_attention, tiled_linear, checkpointed=True)
