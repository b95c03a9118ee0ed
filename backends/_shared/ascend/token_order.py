"""The conventions of CANN's MoeTokenPermute and MoeTokenUnpermute, which torch_npu and MindSpeed both call.

Neither knows -1. A dropped copy is one that sorts after the last row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..vendor_library import require

MAX_COPIES = 512


def permute_tokens(
    kernel: Callable[..., Any], x: Tensor, ids: Tensor, experts: int
) -> tuple[Tensor, Tensor, Tensor]:
    require(x.numel() and ids.numel(), "the permuting kernel takes no empty tensor")
    require(ids.shape[1] <= MAX_COPIES, f"the permuting kernel makes at most {MAX_COPIES} copies of a token")
    require(ids.numel() < 2**24 - 1, "the permuting kernel sorts fewer than 2^24 - 1 copies")
    dropped = ids < 0
    keys = ids.masked_fill(dropped, experts)
    rows, index = kernel(x, keys)
    # The kernel has no counts: Megatron takes them from its router.
    keys = keys.flatten().long()
    counts = keys.new_zeros(experts + 1).scatter_add_(0, keys, torch.ones_like(keys))
    return rows, index.view(ids.shape).masked_fill(dropped, -1), counts[:experts]


def unpermute_tokens(kernel: Callable[..., Tensor], rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    require(rows.numel() and index.numel(), "the unpermuting kernel takes no empty tensor")
    if rows.requires_grad or weights.requires_grad:
        require(index.shape[1] <= MAX_COPIES, f"its backward takes at most {MAX_COPIES} copies of a token")
        rows = rows[: int(index.max()) + 1]  # the backward writes only the rows that an index names
        require(len(rows), "the unpermuting kernel's backward needs a copy that is not dropped")
    return kernel(rows, index.masked_fill(index < 0, len(rows)).flatten().int(), probs=weights)
