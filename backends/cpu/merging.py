"""Merging two parts of an attention."""

from __future__ import annotations

import torch
from torch import Tensor

from .base import backend


@backend.kernel("merge_attention", calls="torch.logaddexp", composed=True)
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(out_a.dtype, torch.float32)
    lse_a, lse_b = lse_a.to(wide), lse_b.to(wide)
    lse = torch.logaddexp(lse_a, lse_b)
    finite = lse.masked_fill(lse == -torch.inf, 0)
    out = (lse_a - finite).exp()[..., None] * out_a + (lse_b - finite).exp()[..., None] * out_b
    return out.to(out_a.dtype), lse.float()
