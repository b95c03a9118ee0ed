"""From logits to the next token."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import called

from .._shared.layouts import dense
from .._shared.vendor_library import require
from .base import FLOATS, kernel


@kernel("softmax", "softmax", FLOATS)
def softmax(x: Tensor, scale: float = 1.0) -> Any:
    import flashinfer

    require(scale > 0, "the kernel divides by a positive temperature")
    chances = flashinfer.softmax(dense(x.flatten(0, -2)), None if scale == 1 else 1 / scale)
    return chances.reshape(x.shape).to(x.dtype)


@kernel("topk", "top_k", FLOATS)
def topk(x: Tensor, k: int, dim: int, largest: bool) -> Any:
    import flashinfer

    require(largest and x.dim() and k, "the kernel takes one or more of the largest in a row")
    lines = x.movedim(dim, -1)
    found = flashinfer.top_k(dense(lines[None].flatten(0, -2)), k, sorted=True)
    return tuple(each.reshape(*lines.shape[:-1], k).movedim(-1, dim) for each in found)


@kernel("top_k_top_p", "top_k_mask_logits and top_p_renorm_probs", FLOATS)
def top_k_top_p(logits: Tensor, top_k: Tensor | None = None, top_p: Tensor | None = None) -> Any:
    import flashinfer

    require(top_k is not None or top_p is not None, "without a filter there is no kernel to call")
    kept: Any = dense(logits)
    if top_k is not None:
        called("flashinfer.top_k_mask_logits")
        kept = flashinfer.top_k_mask_logits(kept, dense(top_k))
    if top_p is not None:
        called("flashinfer.softmax and top_p_renorm_probs")
        kept = kept.masked_fill(
            flashinfer.top_p_renorm_probs(flashinfer.softmax(kept), dense(top_p)) == 0, -math.inf
        )
    return kept


@kernel("sample", "softmax, sampling_from_probs and top_k", FLOATS)
def sample(logits: Tensor, temperature: Tensor, seed: int | None) -> Tensor:
    import flashinfer

    # To its softmax, a temperature of 0 makes all tokens alike.
    rows, is_drawn = dense(logits), temperature > 0
    chances = flashinfer.softmax(rows, temperature.where(is_drawn, 1))
    drawn = flashinfer.sampling_from_probs(chances, seed=seed, offset=None if seed is None else 0)
    return torch.where(is_drawn, drawn.long(), flashinfer.top_k(rows, 1)[1][:, 0])
