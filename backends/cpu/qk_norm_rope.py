"""The norm and rotation of a packed projection."""

from __future__ import annotations

import torch
from torch import Tensor

from .base import backend
from .layers import rms_norm, rope


@backend.kernel("qk_norm_rope", calls="torch.nn.functional.rms_norm", composed=True)
def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
    interleaved: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    wide = torch.promote_types(qkv.dtype, torch.float32)

    def prepared(x: Tensor, weight: Tensor) -> Tensor:
        normed = rms_norm(x.to(wide), weight.to(wide), eps)
        return rope(normed[None], cos[None], sin[None], interleaved)[0].to(x.dtype)

    every_head = qkv.unflatten(1, (heads + 2 * kv_heads, len(q_weight)))
    q, k, v = every_head.split_with_sizes([heads, kv_heads, kv_heads], 1)
    return prepared(q, q_weight), prepared(k, k_weight), v.clone()
