"""The conventions of CANN's GroupedMatmul, which torch_npu and MindSpeed both call."""

from __future__ import annotations

from torch import Tensor

from ..vendor_library import require


def grouped_operands(x: Tensor, weight: Tensor, group_sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, the weights as [E,K,N], and the row at which each group ends."""
    require(len(weight) <= 1024, "the grouped matmul takes at most 1024 groups")
    require(max(weight.shape[1:]) < 65536, "the grouped matmul needs widths below 65536")
    transposed = x.stride(0) == 1  # the kernel takes the weights transposed, but not the rows
    return x.contiguous() if transposed else x, weight.transpose(1, 2), group_sizes.cumsum(0)
