"""Quantisers: by row, after a norm or an activation, and by block."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import function, require_codes
from .._shared.vendor_library import require

DYNAMIC = 1  # quant_mode


def note_zero_rows(x: Tensor) -> None:
    if not (x != 0).any(-1).all():
        assume("a row of zeros gives zero codes, though CANN's source divides by the row's largest value")


def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    kernel = function("npu_dynamic_quant")
    require_codes(to)
    codes, scale = kernel(x) if to == torch.int8 else kernel(x, dst_type=to)
    return codes, scale


def add_rms_norm_quantize(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    kernel = function("npu_add_rms_norm_dynamic_quant")
    require(to == torch.int8, "npu_add_rms_norm_dynamic_quant gives no float8")
    require(x.numel(), "npu_add_rms_norm_dynamic_quant takes no empty tensor")
    codes, _, total, scale, _ = kernel(x, residual, weight, epsilon=eps, output_mask=[True, False])
    return codes, scale, total


def activation_quantize(x: Tensor, kind: str, to: torch.dtype) -> tuple[Tensor, Tensor]:
    kernel = function("npu_dequant_swiglu_quant")
    require((kind, to) == ("silu", torch.int8), "npu_dequant_swiglu_quant has only silu, and only int8")
    # By default it activates the second half, and takes a fixed scale.
    codes, scale = kernel(x.flatten(0, -2).contiguous(), activate_left=True, quant_mode=DYNAMIC)
    return codes.view(*x.shape[:-1], codes.shape[1]), scale.view(x.shape[:-1])


def block_quantize(
    x: Tensor, format: str, square: bool = False, round_up: bool = False
) -> tuple[Tensor, Tensor]:
    import torch_npu

    require_codes(torch.float8_e4m3fn)
    require(format != "nvfp4", "torch_npu has no nvfp4")
    require(x.numel(), "the block quantisers take no empty tensor")
    require(not round_up or format == "mxfp8", "torch_npu rounds only mxfp8's scales up")
    if format == "fp8":
        assume(
            "npu_dynamic_block_quant gives max / 448, as CANN's source does; the manual has the reciprocal"
        )
        codes, scales = function("npu_dynamic_block_quant")(
            x, dst_type=torch.float8_e4m3fn, row_block_size=128 if square else 1, col_block_size=128
        )
        return codes, scales
    kernel = function("npu_dynamic_mx_quant")
    if format == "mxfp4":
        assume("torch_npu puts the first of two 4-bit codes in the low half of their byte")
    to = torch_npu.float4_e2m1fn_x2 if format == "mxfp4" else torch.float8_e4m3fn
    codes, pairs = kernel(x, dst_type=to, scale_alg=int(round_up))
    return codes, pairs.flatten(1)[:, : -(-x.shape[1] // 32)]
