"""Quantisers by row and by block."""

from __future__ import annotations

import torch
from torch import Tensor

from .._shared.vendor_library import require
from .base import DTYPES, backend, entry, module


@backend.kernel("quantize", dtypes=DTYPES, composed=True)
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    # The scale is worked out in the input's dtype, and must be float32 here.
    wide, quantization = x.float(), module("quantization")
    if to != torch.int8:
        held = entry("quantization.Float8Tensor", composed=True).from_hp(wide, to, quantization.PerRow())
        return held.qdata, held.scale[..., 0]
    row, bounds = (*[1] * (x.dim() - 1), x.shape[-1]), (torch.int8, -127, 127)
    scale, zero = quantization.choose_qparams_affine(wide, quantization.MappingType.SYMMETRIC, row, *bounds)
    codes = entry("quantization.quantize_affine", composed=True)(wide, row, scale, zero, *bounds)
    return codes, scale.view(x.shape[:-1])


def _fp8_blocks(x: Tensor, square: bool) -> tuple[Tensor, Tensor]:
    require(x.shape[1] % 128 == 0 and not (square and len(x) % 128), "fp8 blocks must be whole")
    name = "torch_blockwise_scale_weight_quant" if square else "torch_blockwise_scale_act_quant_lhs"
    codes, scales = entry(f"prototype.blockwise_fp8_training.kernels.{name}", composed=True)(x)
    return codes, scales


@backend.kernel("block_quantize", dtypes=DTYPES, composed=True)
def block_quantize(
    x: Tensor, format: str, square: bool, round_up: bool, global_scale: Tensor | None
) -> tuple[Tensor, Tensor]:
    # Each of them asserts this layout.
    x = x.contiguous()
    if format == "fp8":
        require(not round_up, "fp8 block scales are not rounded to powers of two")
        return _fp8_blocks(x, square)
    require(x.dtype != torch.float16, "the MX and NVFP4 quantisers take bfloat16 and float32")
    if format == "nvfp4":
        nvfp4_quantize = entry("prototype.mx_formats.nvfp4_tensor.nvfp4_quantize", composed=True)
        scales, codes = nvfp4_quantize(x, 16, global_scale)
        return codes, scales
    modes = module("prototype.mx_formats.config").ScaleCalculationMode
    scales, codes = entry("prototype.mx_formats.mx_tensor.to_mx", composed=True)(
        x,
        torch.float8_e4m3fn if format == "mxfp8" else torch.float4_e2m1fn_x2,
        32,
        modes.RCEIL if round_up else modes.FLOOR,
    )
    return codes, scales.view(torch.uint8)
