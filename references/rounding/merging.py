"""How correct kernels round the merge of two parts of an attention."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import in_float32, rounding_error


def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    parts = torch.stack([lse_a, lse_b])
    has_keys = parts > -math.inf
    finite = parts.where(has_keys, 0)
    with in_float32():
        # A kernel may change the base, or start from the smaller lse: both round at the size of either.
        size = finite.abs().amax(0)
        finite = finite + rounding_error(size.expand_as(finite))
        top = finite.where(has_keys, -math.inf).amax(0).nan_to_num(neginf=0)
        total = (finite - top).exp().where(has_keys, 0).sum(0)
        lse = top + total.where(has_keys.any(0), 1).log() + rounding_error(size)
        share_a, share_b = (finite - lse).exp().where(has_keys, 0)[..., None]
    # a + share·(b - a) rounds at the size of both parts, whatever the shares are.
    out = share_a * out_a + share_b * out_b + rounding_error(out_b - out_a)
    return out, lse.where(has_keys.any(0), -math.inf)
