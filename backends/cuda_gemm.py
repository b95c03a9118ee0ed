"""torch's fused int8, float8 and grouped products on CUDA. They take fewer sizes than `cuda` does."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Backend, assume, called

from ._shared.flash_attention import capability
from ._shared.layouts import aligned, dense
from ._shared.vendor_library import refusals, release, require

backend = Backend("cuda_gemm", "cuda", description="torch's fused int8, float8 and grouped products")


@backend.kernel("grouped_linear", dtypes=["bfloat16"], calls="torch.nn.functional.grouped_mm")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Any:
    require(hasattr(F, "grouped_mm"), f"torch {torch.__version__} has no grouped_mm")
    require(all(size % 8 == 0 for size in weight.shape[1:]), "grouped_mm needs K and N to be multiples of 8")
    if x.requires_grad and bool((group_sizes % 8).any()):
        assume("grouped_mm's backward takes groups whose sizes are not multiples of 8")
    ends = group_sizes.cumsum(0, dtype=torch.int32)
    return F.grouped_mm(aligned(x), aligned(weight).mT, offs=ends)


@backend.kernel("scaled_linear", dtypes=["float16", "bfloat16", "float32"], reduced=["fp8_sums"])
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    multiple = 8 if x.dtype == torch.int8 else 16
    require(all(size % multiple == 0 for size in weight.shape), f"K and N must be multiples of {multiple}")
    a, b = aligned(x), aligned(weight).t()
    row_scale, column_scale = aligned(x_scale).unsqueeze(1), aligned(weight_scale).unsqueeze(0)
    if x.dtype == torch.int8:  # torch has the product alone, so the scaling is composed
        require(len(x) > 16, "torch._int_mm needs more than 16 rows")
        called("torch._int_mm", composed=True)
        out = torch._int_mm(a, b) * row_scale * column_scale
        return (out if bias is None else out + bias).to(out_dtype)

    require(release(torch) >= (2, 5), "torch._scaled_mm takes per-row scales from torch 2.5 on")
    require(capability() >= 89, "float8 needs compute capability 8.9")
    called("torch._scaled_mm")
    with refusals("supported for row-wise scaling", "Rowwise scaling is not", "Bias is not supported when"):
        return torch._scaled_mm(a, b, row_scale, column_scale, bias=dense(bias), out_dtype=out_dtype)
