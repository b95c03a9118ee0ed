"""Choosing the keys of a sparse attention."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import backend


@backend.kernel("sparse_indexer", calls="torch.matmul and topk", composed=True)
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    wide = torch.promote_types(q.dtype, torch.float32)
    scores = (weights.to(wide)[:, None] @ F.linear(q.to(wide), k.to(wide)).relu())[:, 0]
    last = torch.arange(len(q), device=q.device)[:, None] + len(k) - len(q)
    future = torch.arange(len(k), device=q.device) > last
    ids = scores.masked_fill(future, -torch.inf).topk(min(top, len(k))).indices
    return F.pad(ids.masked_fill(ids > last, -1), (0, top - ids.shape[1]), value=-1)
