"""The conventions of CANN's GroupedMatmul, which torch_npu and MindSpeed both call."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from ..vendor_library import require


def grouped_operands(x: Tensor, weight: Tensor, group_sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, the weights as [E,K,N], and the row at which each group ends."""
    require(len(weight) <= 1024, "the grouped matmul takes at most 1024 groups")
    require(max(weight.shape[1:]) < 65536, "the grouped matmul needs widths below 65536")
    transposed = x.stride(0) == 1  # the kernel takes the weights transposed, but not the rows
    return x.contiguous() if transposed else x, weight.transpose(1, 2), group_sizes.cumsum(0)


def grouped_scales(weight_scale: Tensor, out_dtype: torch.dtype) -> Tensor:
    """The kernel takes float32 scales for a float16 result only."""
    if out_dtype != torch.bfloat16:
        return weight_scale
    assume(
        "the weights' scales may be rounded to bfloat16, as the grouped matmul needs for a bfloat16 result"
    )
    return weight_scale.bfloat16()
