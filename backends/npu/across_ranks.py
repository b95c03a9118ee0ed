"""The layers that end in a collective."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist
from torch import Tensor

from kconform import called

from .._shared.ascend.chips import Family, family, function
from .._shared.vendor_library import require
from . import layers


def all_reduce_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, group: dist.ProcessGroup
) -> tuple[Tensor, Tensor]:
    """As in vllm-ascend: CANN fuses the two only behind a matrix product."""
    called("torch.distributed.all_reduce")
    total = x.contiguous()
    dist.all_reduce(total, group=group)
    return layers.add_rms_norm(total, residual, weight, eps)


def linear_reduce_scatter(x: Tensor, weight: Tensor, group: dist.ProcessGroup) -> Tensor:
    kernel = function("npu_mm_reduce_scatter_base")
    sizes = (2, 4, 8) if family() is Family.A2 else (2, 4, 8, 16, 32)
    require(
        group.size() in sizes, f"npu_mm_reduce_scatter_base takes a power of two of ranks, 2 to {sizes[-1]}"
    )
    require(256 <= x.shape[1] < 65535, "npu_mm_reduce_scatter_base takes inner widths from 256 to 65534")
    require(x.numel() and weight.numel(), "npu_mm_reduce_scatter_base takes no empty tensor")
    hccl: Any = group._get_backend(x.device)
    y: Tensor = kernel(x.contiguous(), weight.t(), hccl.get_hccl_comm_name(dist.get_rank()), group.size())
    return y
