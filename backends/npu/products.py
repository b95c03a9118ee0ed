"""Products of quantised operands. The kernels take weights as [K,N], and read a transposed view in place."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, conversion

from .._shared.ascend.chips import Family, family, function, require_codes
from .._shared.ascend.graphs import StagedWeight
from .._shared.ascend.grouped_matmul import grouped_operands, grouped_scales
from .._shared.block_scales import unpacked_nibbles
from .._shared.layouts import fresh
from .._shared.vendor_library import require

MIDDLE_CODES = {"int4": 8, "int8": 128}
_signed_weight = StagedWeight()


def check_widths(x: Tensor, weight: Tensor) -> None:
    require(x.numel() and weight.numel(), "the quantised products take no empty tensor")
    require(max(x.shape[1], *weight.shape) <= 65535, "the quantised products take widths up to 65535")


def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    return scaled_product(x, weight.t(), x_scale, weight_scale, out_dtype, bias)


def scaled_product(
    x: Tensor, columns: Tensor, x_scale: Tensor, scale: Tensor, out_dtype: torch.dtype, bias: Tensor | None
) -> Tensor:
    kernel = function("npu_quant_matmul")  # the 310P has it too, but without a scale per row
    require_codes(x.dtype)
    check_widths(x, columns)
    bias = None if bias is None else bias.float()  # the one float dtype allowed with every output
    y: Tensor = kernel(x, columns, scale, pertoken_scale=x_scale, bias=bias, output_dtype=out_dtype)
    return y


def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    return scaled_grouped_product(*grouped_operands(x, weight, group_sizes), x_scale, weight_scale, out_dtype)


def scaled_grouped_product(
    x: Tensor, columns: Tensor, ends: Tensor, x_scale: Tensor, scale: Tensor, out_dtype: torch.dtype
) -> Tensor:
    kernel = function("npu_grouped_matmul", needs="per_token_scale")
    require(family() is not Family.P310, "the 310P's grouped matmul takes no codes")
    require_codes(x.dtype)
    y: Tensor = kernel(
        [x],
        [columns],
        scale=[grouped_scales(scale, out_dtype) if x.dtype == torch.int8 else scale],
        per_token_scale=[x_scale],
        group_list=ends,
        group_list_type=0,
        group_type=0,
        split_item=2,
        output_dtype=out_dtype,
    )[0]
    return y


def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    pow2_scales: bool = False,
) -> Tensor:
    import torch_npu

    require_codes(torch.float8_e4m3fn)
    kernel = function("npu_quant_matmul", needs="group_sizes")
    require(format != "nvfp4", "torch_npu has no nvfp4")
    check_widths(x, weight)
    options: dict[str, object]
    if format == "fp8":
        require(bias is None, "npu_quant_matmul takes no bias with blocks of float8")
        options = {"group_sizes": [1, 128, 128]}
    else:
        x_scale, weight_scale = _in_pairs(x_scale), _in_pairs(weight_scale)
        e8m0 = torch_npu.float8_e8m0fnu
        options = {"group_sizes": [1, 1, 32], "scale_dtype": e8m0, "pertoken_scale_dtype": e8m0}
    if format == "mxfp4":
        assume("torch_npu puts the first of two 4-bit codes in the low half of their byte")
        options |= dict.fromkeys(("x1_dtype", "x2_dtype"), torch_npu.float4_e2m1fn_x2)
    # An operand and its scales must be transposed alike.
    y: Tensor = kernel(
        fresh(x),
        fresh(weight).t(),
        fresh(weight_scale).transpose(0, 1),
        pertoken_scale=fresh(x_scale),
        bias=None if bias is None else bias.float(),
        output_dtype=out_dtype,
        **options,
    )
    return y


def _in_pairs(scales: Tensor) -> Tensor:
    return F.pad(scales, (0, scales.shape[1] % 2)).reshape(len(scales), -1, 2)


def sign_weight(weight: Tensor, format: str) -> None:
    """The kernel's codes are signed. torch_npu packs 4-bit ones on the host, which no graph can do."""
    require(format in MIDDLE_CODES, "npu_weight_quant_batchmatmul takes int4 and int8 weights")
    require(weight.numel(), "the quantised products take no empty tensor")
    codes = unpacked_nibbles(weight) if format == "int4" else weight
    signed = fresh(codes.t().int() - MIDDLE_CODES[format])
    if format == "int4":
        require(len(weight) % 8 == 0, "int4 weights need an output width that 8 divides")
        _signed_weight.put(function("npu_convert_weight_to_int4pack")(signed))
    else:
        _signed_weight.put(signed.to(torch.int8))


def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    kernel = function("npu_weight_quant_batchmatmul")
    check_widths(x, weight)
    by_channel = scales.shape[1] == 1
    require(by_channel or group_size % 32 == 0, "npu_weight_quant_batchmatmul takes groups that 32 divides")
    offsets = None
    if zeros is not None:
        with conversion():  # the kernel adds its offset. These whole numbers are exact in 16 bits
            offsets = fresh(MIDDLE_CODES[format] - zeros.t().to(x.dtype))
    if bias is not None:
        bias = (bias.float() if x.dtype == torch.bfloat16 else bias).contiguous()
    y: Tensor = kernel(
        x if x.t().is_contiguous() else x.contiguous(),  # the one view that it takes
        _signed_weight.tensor,
        fresh(scales.t()),
        offsets,
        bias=bias,
        antiquant_group_size=0 if by_channel else group_size,
    )
    return y
