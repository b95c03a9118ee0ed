"""Attention with the whole score matrix, and the ops that are built on any attention kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._layers import linear

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Options:
    scale: float
    causal: bool = False
    window: tuple[int, int] | None = None
    alibi_slopes: Tensor | None = None
    softcap: float | None = None
    mask: Tensor | None = None
    bias: Tensor | None = None

    def hidden(self, ahead: Tensor) -> Tensor:
        """`ahead` is how far each key lies after each query."""
        left, right = self.window or (-1, -1)
        hidden = ahead > 0 if self.causal else torch.zeros_like(ahead, dtype=torch.bool)
        if left != -1:
            hidden |= ahead < -left
        if right != -1:
            hidden |= ahead > right
        return hidden if self.mask is None else hidden | ~self.mask


def keys_ahead(q: Tensor, k: Tensor) -> Tensor:
    queries, keys = q.shape[2], k.shape[2]
    return torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]


def per_query_head(cached: Tensor, heads: int) -> Tensor:
    return cached[:, torch.arange(heads) // (heads // cached.shape[1])]


class Attention:
    """float32 throughout, step by step, so that a variant or a fault can replace one step."""

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, **given: Any) -> Tensor:
        options, ahead = Options(**given), self.ahead(q, k)
        k, v = self.share(k, q.shape[1]), self.share(v, q.shape[1])
        scores = self.hide(self.adjust(self.scores(q, k, options), ahead, options), options.hidden(ahead))
        return self.mix(self.softmax(scores) if k.shape[2] else scores, v).to(q.dtype)

    def ahead(self, q: Tensor, k: Tensor) -> Tensor:
        return keys_ahead(q, k)

    def share(self, cached: Tensor, heads: int) -> Tensor:
        return per_query_head(cached.float(), heads)

    def scores(self, q: Tensor, k: Tensor, options: Options) -> Tensor:
        return q.float() @ k.mT * options.scale

    def cap(self, scores: Tensor, softcap: float) -> Tensor:
        return softcap * torch.tanh(scores / softcap)

    def penalty(self, slopes: Tensor, ahead: Tensor) -> Tensor:
        return slopes[:, None, None] * ahead.abs()

    def adjust(self, scores: Tensor, ahead: Tensor, options: Options) -> Tensor:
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


def varlen(attend: Kernel) -> Kernel:
    def kernel(
        q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, **options: Any
    ) -> Tensor:
        split = [
            packed.transpose(0, 1)[None].tensor_split(ends[1:-1].tolist(), 2)
            for packed, ends in ((q, cu_seqlens_q), (k, cu_seqlens_k), (v, cu_seqlens_k))
        ]
        parts = [attend(q=q, k=k, v=v, **options) for q, k, v in zip(*split, strict=True)]
        return torch.cat(parts, 2)[0].transpose(0, 1)

    return kernel


def paged(attend: Kernel) -> Kernel:
    def kernel(
        q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, **options: Any
    ) -> Tensor:
        # The sequences are lined up at their ends, where the queries are.
        token = seq_lens[:, None] + torch.arange(-max(seq_lens.tolist(), default=0), 0)
        real, token, block = token >= 0, token.clamp_min(0), k_cache.shape[1]
        slot = (block_table.gather(1, token // block), token % block)
        k, v = k_cache[slot].transpose(1, 2), v_cache[slot].transpose(1, 2)
        y: Tensor = attend(q=q[:, :, None], k=k, v=v, mask=real[:, None, None], **options)
        return y[:, :, 0]

    return kernel


def layer(attend: Kernel, project: Kernel = linear) -> Kernel:
    """`self_attention`."""

    def kernel(
        x: Tensor,
        qkv_weight: Tensor,
        qkv_bias: Tensor,
        out_weight: Tensor,
        out_bias: Tensor,
        heads: int,
        kv_heads: int,
        causal: bool,
        mask: Tensor | None,
        recompute: bool,
    ) -> tuple[Tensor, Tensor]:
        width = out_weight.shape[1] // heads
        rows = project(x, qkv_weight, qkv_bias).unflatten(-1, (-1, width)).permute(1, 2, 0, 3)
        group = torch.arange(heads + 2 * kv_heads).view(kv_heads, -1)
        q, k, v = rows[:, group[:, :-2].flatten()], rows[:, group[:, -2]], rows[:, group[:, -1]]
        context = attend(q=q, k=k, v=v, scale=width**-0.5, causal=causal, mask=mask)
        return project(context.permute(2, 0, 1, 3).flatten(2), out_weight, None), out_bias

    return kernel


def family(attend: Kernel, project: Kernel = F.linear) -> dict[str, Kernel]:
    """Each attention op, on that kernel."""
    return {
        "attention": attend,
        "attention_varlen": varlen(attend),
        "paged_attention": paged(attend),
        "self_attention": layer(attend, project),
    }


def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    tokens = (slots >= 0).nonzero()[:, 0]
    where = (slots[tokens] // k_cache.shape[1], slots[tokens] % k_cache.shape[1])
    return k_cache.index_put_(where, k[tokens]), v_cache.index_put_(where, v[tokens])
