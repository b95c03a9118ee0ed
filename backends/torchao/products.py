"""Products of quantised operands. Those with blocks take the paths that dequantise first."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.block_scales import unpacked_nibbles
from .._shared.layouts import aligned, fresh
from .._shared.vendor_library import require
from .base import DTYPES, backend, entry, module


@backend.kernel("scaled_linear", dtypes=DTYPES)
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None,
) -> Tensor:
    rows = aligned(x_scale[:, None])
    if x.dtype == torch.int8:
        wide: Tensor = entry("kernel.int_scaled_matmul", composed=True)(x, weight.T, rows) * weight_scale
        return (wide if bias is None else wide + bias).to(out_dtype)
    y: Tensor = entry("float8.inference.addmm_float8_unwrapped_inference", composed=True)(
        aligned(x), rows, aligned(weight).T, aligned(weight_scale[None]), out_dtype, bias=bias
    )
    return y


def _mx_tensor(codes: Tensor, scales: Tensor, dtype: torch.dtype) -> Any:
    emulated = module("quantization.quantize_.common").KernelPreference.EMULATED
    elements = torch.float4_e2m1fn_x2 if codes.dtype == torch.uint8 else codes.dtype
    # It takes any tensor that is not dense for a transposed one.
    return entry("prototype.mx_formats.mx_tensor.MXTensor", composed=True)(
        fresh(codes), scales.view(torch.float8_e8m0fnu), elements, 32, dtype, emulated, None, False
    )


def _fp8_values(codes: Tensor, scales: Tensor, height: int, dtype: torch.dtype) -> Any:
    require(codes.shape[1] % 128 == 0 and len(codes) % height == 0, "fp8 blocks must be whole")
    held = entry("quantization.Float8Tensor", composed=True)(codes, scales, [height, 128], dtype=dtype)
    return held.dequantize()


def _nvfp4_values(codes: Tensor, scales: Tensor, dtype: torch.dtype, outer: Tensor | None = None) -> Any:
    held = entry("prototype.mx_formats.nvfp4_tensor.NVFP4Tensor", composed=True)
    return held(fresh(codes), fresh(scales), 16, dtype, outer).dequantize()


@backend.kernel("block_scaled_linear", composed=True)
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None,
    global_scale: Tensor | None,
    pow2_scales: bool,
) -> Tensor:
    if format == "fp8":
        operands = _fp8_values(x, x_scale, 1, out_dtype), _fp8_values(weight, weight_scale, 128, out_dtype)
    elif format == "nvfp4":
        # Each operand has a scale of its own here, and keeps a usual size with half of the product's.
        outer = None if global_scale is None else global_scale.sqrt()
        operands = (
            _nvfp4_values(x, x_scale, out_dtype, outer),
            _nvfp4_values(weight, weight_scale, out_dtype, outer),
        )
    else:
        operands = _mx_tensor(x, x_scale, out_dtype), _mx_tensor(weight, weight_scale, out_dtype)
    return F.linear(*operands, bias)


@backend.kernel("weight_only_linear", composed=True)
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    if format == "mxfp4":
        return F.linear(x, _mx_tensor(weight, scales, x.dtype).dequantize(x.dtype), bias)
    # torchao's codes and zero points are signed.
    codes, middle = (unpacked_nibbles(weight), 8) if format == "int4" else (weight, 128)
    codes = fresh(codes - middle).view(torch.int8)
    points = codes.new_zeros(scales.shape) if zeros is None else fresh(zeros - middle).view(torch.int8)
    if format == "int4":
        held = entry("quantization.IntxUnpackedToInt8Tensor", composed=True)(
            codes,
            scales,
            points,
            torch.int4,  # type: ignore[attr-defined]
            (1, group_size),
            x.dtype,
            None,
        )
    else:
        held = entry("quantization.Int8Tensor", composed=True)(
            codes, scales, [1, group_size], x.dtype, points
        )
    return F.linear(x, held, bias)
