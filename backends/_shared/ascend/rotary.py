"""The conventions of CANN's RotaryPositionEmbedding, which torch_npu and MindSpeed both call."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from kconform import conversion

from ..vendor_library import require
from .chips import OLDER, family


def rotate(
    kernel: Callable[[Tensor, Tensor, Tensor], Tensor], x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool
) -> Tensor:
    """Call `kernel` on the channels that turn, with tables as wide as they are."""
    batch, _, heads, head_size = x.shape
    width = 2 * cos.shape[-1]
    shared = cos.shape[0] == 1
    if (chip := family()) in OLDER:
        require(
            width == 128 and shared and not interleaved and batch * heads <= 1024,
            f"{chip.value} turns only 128 channels by halves, with one table and batch·heads up to 1024",
        )
    require(width < 896, "the rotary kernel turns fewer than 896 channels")
    require(max(batch, heads) < 1000, "the rotary kernel needs batch and heads below 1000")
    if interleaved:
        require(shared, "the interleaved rotary kernel takes one table for the whole batch")
        require(batch * heads < 1000, "the interleaved rotary kernel needs batch·heads below 1000")

    @conversion()
    def widened(table: Tensor) -> Tensor:
        return torch.stack([table, table], dim=-1 if interleaved else -2).flatten(2).unsqueeze(2)

    if width == head_size:
        return kernel(x, widened(cos), widened(sin))
    return torch.cat([kernel(x[..., :width], widened(cos), widened(sin)), x[..., width:]], dim=-1)
