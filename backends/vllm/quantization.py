"""Per-token quantisation and the CUTLASS scaled product."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import called

from .._shared.flash_attention import capability
from .._shared.layouts import dense, dense_rows, fresh
from .._shared.vendor_library import refusals, require
from .._shared.vllm_releases import FLOATS, OPS, ops
from .base import backend

FLOAT8_FLOOR = 1 / 512  # a row is scaled as though its largest magnitude were at least this


@backend.kernel("quantize", dtypes=FLOATS)
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    rows = x.flatten(0, -2).contiguous()
    if to == torch.int8:
        called(f"{OPS}.scaled_int8_quant")
        codes, scale, *_ = ops().scaled_int8_quant(rows)
    else:
        peaks = rows.abs().amax(-1)
        below_floor = ((peaks > 0) & (peaks < FLOAT8_FLOOR)).any()
        require(not below_floor, "vLLM keeps a row's float8 scale at 1/(448*512) or more")
        called(f"{OPS}.scaled_fp8_quant")
        codes, scale = ops().scaled_fp8_quant(rows, use_per_token_if_dynamic=True)
    return codes.view(x.shape), scale.view(x.shape[:-1])


@backend.kernel(
    "scaled_linear", dtypes=["float16", "bfloat16"], calls=f"{OPS}.cutlass_scaled_mm", reduced=["fp8_sums"]
)
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    # Other sizes would silently run a Triton kernel instead.
    require(all(size % 16 == 0 for size in weight.shape), "CUTLASS needs K and N to be multiples of 16")
    if x.dtype == torch.int8:
        require(capability() >= 75, "the int8 kernel needs compute capability 7.5")
    else:
        supported = ops().cutlass_scaled_mm_supports_fp8(capability())
        require(supported, "the float8 kernel needs compute capability 8.9 and CUDA 12.4, or 9.0")
    with refusals("Int8 not supported", "No compiled cutlass_scaled_mm"):
        return ops().cutlass_scaled_mm(
            _aligned_rows(x),
            _aligned_rows(weight).t(),
            x_scale.contiguous().unsqueeze(1),
            weight_scale.contiguous().unsqueeze(0),
            out_dtype,
            dense(bias),
        )


def _aligned_rows(matrix: Tensor) -> Tensor:
    """CUTLASS takes any row stride, if every row starts on a 16-byte boundary."""
    return fresh(matrix) if matrix.stride(0) % 16 or matrix.data_ptr() % 16 else dense_rows(matrix)
