"""Products of quantised operands. Weights are [out, in], as ours are."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.layouts import dense, fresh
from .._shared.vendor_library import require
from .indices import int32
from .library import FLOATS, HALVES, backend, find, has
from .quantization import mx_dtypes

_GROUP_SIZES = (64, 128, 256, 512, 1024)


def _scaled_matmul(
    operands: tuple[Tensor, Tensor, Tensor | None, Tensor],
    out_dtype: torch.dtype,
    bias: Tensor | None,
    x_bits: int,
    weight_bits: int,
) -> Any:
    """`operands` is x, the weight and their scales. x_bits is -1 for an x that is not quantised."""
    scaled_matmul = find("scaled_matmul")
    require(out_dtype != torch.float32, "scaled_matmul gives float16 or bfloat16")
    bits = {"quant_bit_size": weight_bits, "a_quant_bit_size": x_bits}
    return scaled_matmul(*map(dense, operands), out_dtype, dense(bias), **bits)


@backend.kernel("scaled_linear", dtypes=FLOATS, calls="scaled_matmul")
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    function = find("scaled_matmul", "smooth_quant_matmul")
    if has("scaled_matmul"):
        return _scaled_matmul((x, weight, x_scale, weight_scale), out_dtype, bias, 8, 8)
    require(x.dtype == torch.int8, "smooth_quant_matmul takes int8 only")
    return function(*map(dense, (x, x_scale, weight, weight_scale)), out_dtype, dense(bias))


@backend.kernel("block_scaled_linear", dtypes=HALVES, calls="scaled_matmul")
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None,
    pow2_scales: bool,
) -> Any:
    require(format != "nvfp4", "scaled_matmul has no nvfp4")
    if format == "fp8":
        require(not any(size % 128 for size in weight.shape), "the weight must be whole blocks of 128 x 128")
    else:
        code_type, scale_type = mx_dtypes(format)
        # The copies come first: torch has few ops for these dtypes.
        x, weight = (fresh(each).view(code_type) for each in (x, weight))
        x_scale, weight_scale = (fresh(each).view(scale_type) for each in (x_scale, weight_scale))
    bits = 4 if format == "mxfp4" else 8
    if bits == 4:
        assume("a bit size of 4 also stands for float4")
    return _scaled_matmul((x, weight, x_scale, weight_scale), out_dtype, bias, bits, bits)


@backend.kernel("weight_only_linear", dtypes=HALVES, calls="scaled_matmul")
def weight_only_linear(
    x: Tensor, weight: Tensor, scales: Tensor, format: str, group_size: int, bias: Tensor | None
) -> Any:
    require(format != "mxfp4", "scaled_matmul takes MX weights only with MX inputs")
    per_channel = group_size == x.shape[1]
    require(
        per_channel or group_size in _GROUP_SIZES,
        "a group is a whole row, or a power of two from 64 to 1,024",
    )
    # The vendor's codes are signed. Flipping a code's top bit subtracts the zero point.
    bits, top_bits = (4, 0x88) if format == "int4" else (8, 0x80)
    codes = (weight ^ top_bits).view(torch.int8)
    return _scaled_matmul(
        (x, codes, None, scales[:, 0].float() if per_channel else scales), x.dtype, bias, -1, bits
    )


@backend.kernel("scaled_grouped_linear", dtypes=HALVES, calls="smooth_quant_group_gemm")
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Any:
    group_gemm = find("smooth_quant_group_gemm")
    codes, scales = map(dense, (x, weight)), map(dense, (x_scale, weight_scale))
    return group_gemm(*codes, int32(group_sizes), None, None, None, None, *scales, out_dtype, len(x))
