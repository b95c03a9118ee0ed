"""The attention ops with their opt-in options: sinks, the log-sum-exp, a value width and 8-bit caches.

These kernels decline a call with none of them, which the other kernels cover.
"""

import math
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.types import Kernel, Pair
from .ops import slots_of
from .scores import Scoring
from .sinks import SinkCore, as_a_column


def _sinks_or_none(q: Tensor, sinks: Tensor | None, return_lse: bool, other_option: object) -> Tensor:
    if sinks is None and not return_lse and other_option is None:
        raise Unsupported("this kernel is for the opt-in options")
    return torch.full((q.shape[1],), -math.inf) if sinks is None else sinks


def _asked_for(y: Tensor, lse: Tensor, return_lse: bool) -> Tensor | Pair:
    return (y, lse.detach()) if return_lse else y


def with_extras(core: SinkCore, folds_scales: bool = False) -> dict[str, Kernel]:
    """Each op on that kernel. It gets dequantised caches, or else codes, with the scales folded around it."""

    def dense(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        sinks: Tensor | None,
        return_lse: bool,
        v_dim: int | None,
        **options: Any,
    ) -> Tensor | Pair:
        sinks = _sinks_or_none(q, sinks, return_lse, v_dim)
        return _asked_for(*core(q, k, v, Scoring(**options), sinks), return_lse)

    def varlen(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        cu_seqlens_q: Tensor,
        cu_seqlens_k: Tensor,
        sinks: Tensor | None,
        return_lse: bool,
        v_dim: int | None,
        **options: Any,
    ) -> Tensor | Pair:
        sinks = _sinks_or_none(q, sinks, return_lse, v_dim)
        split = [
            packed.transpose(0, 1)[None].tensor_split(ends[1:-1].tolist(), 2)
            for packed, ends in ((q, cu_seqlens_q), (k, cu_seqlens_k), (v, cu_seqlens_k))
        ]
        results = [core(q, k, v, Scoring(**options), sinks) for q, k, v in zip(*split, strict=True)]
        y, lse = (torch.cat(parts, 2)[0].transpose(0, 1) for parts in zip(*results, strict=True))
        return _asked_for(y, lse, return_lse)

    def paged(
        q: Tensor,
        k_cache: Tensor,
        v_cache: Tensor,
        block_table: Tensor,
        seq_lens: Tensor,
        scale: float,
        sinks: Tensor | None,
        return_lse: bool,
        k_scale: Tensor | None,
        v_scale: Tensor | None,
        **options: Any,
    ) -> Tensor | Pair:
        sinks, gain = _sinks_or_none(q, sinks, return_lse, k_scale), 1.0
        # The sequences are lined up at their ends, where the queries are.
        token = seq_lens[:, None] + torch.arange(-max(seq_lens.tolist(), default=0), 0)
        slot = slots_of(block_table, k_cache.shape[1], torch.arange(len(q))[:, None], token.clamp_min(0))
        k, v = (cache.float()[slot].transpose(1, 2) for cache in (k_cache, v_cache))
        if k_scale is not None and v_scale is not None:
            if folds_scales:
                scale, gain = scale * float(k_scale), float(v_scale)
            else:
                k, v = k * k_scale, v * v_scale
        scoring = Scoring(scale, mask=token[:, None, None] >= 0, **options)
        y, lse = core(q[:, :, None], k.to(q.dtype), v.to(q.dtype), scoring, sinks)
        return _asked_for((y[:, :, 0].float() * gain).to(q.dtype), lse[:, :, 0], return_lse)

    return {"attention": dense, "attention_varlen": varlen, "paged_attention": paged}


WITH_EXTRAS = with_extras(as_a_column)
