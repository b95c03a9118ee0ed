"""Quantisers and scaled products. Of two 4-bit codes, the first is a byte's low half."""

import torch

from ...cuda import arithmetic as maths
from ...cuda.arithmetic import FLOAT8, FLOATS, HALVES, check, check_dense, check_dtype, check_last_stride
from .checks import check_float8, check_shape
from .layers import activated

EXPORTED = ("scaled_quantize", "scaled_matmul")
FLOAT4, E8M0 = (getattr(torch, name, None) for name in ("float4_e2m1fn_x2", "float8_e8m0fnu"))
FLOAT4_SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def mx_quantize(x, quant_type):
    check(x.shape[-1] % 32 == 0 and quant_type in (FLOAT8, FLOAT4), "MX takes blocks of 32, in float8 or 4")
    blocks, top_exponent = x.double().unflatten(-1, (x.shape[-1] // 32, 32)), 8 if quant_type == FLOAT8 else 2
    exponents = (blocks.abs().amax(-1).log2().floor() - top_exponent).nan_to_num(0).clamp(-127, 127)
    values, scales = (blocks / exponents.exp2()[..., None]).flatten(-2), (exponents + 127).byte().view(E8M0)
    if quant_type == FLOAT8:
        return values.clamp(-448, 448).to(FLOAT8), scales
    codes = (values.abs().clamp(max=6)[..., None] - FLOAT4_SIZES).abs().argmin(-1) + 8 * (values < 0)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).byte().view(FLOAT4), scales


def scaled_quantize(
    x, /, *, quant_type=torch.int8, quant_mode="dynamic_per_token", act_mode="none", is_gated=False,
    scale_type=torch.float32,
):  # fmt: skip
    check_dtype(FLOATS, x)
    check_last_stride(x)
    check_float8(quant_type)
    check(quant_mode == "dynamic_per_token", "a static mode needs a scale")
    rows = x if act_mode == "none" else activated(x, act_mode, is_gated)
    if scale_type == E8M0:
        return mx_quantize(rows, quant_type)
    codes, scale = maths.quantise(rows, quant_type)
    return codes, scale.squeeze(-1)


def per_token_smooth_quantize(x, smooth, /, *, act_mode="none", is_gated=False):
    check_dense(x, smooth)
    rows = x.float() if act_mode == "none" else activated(x, act_mode, is_gated)
    check(smooth.dtype == torch.float32 and smooth.shape == rows.shape[-1:], "smooth must be float32 (C)")
    return scaled_quantize(rows * smooth)


def smooth_product(a, b, a_scale, b_scale, dtype, bias):
    check_dtype([torch.int8, FLOAT8], a, b)
    check_float8(a.dtype)
    check_dense(a, b, a_scale, b_scale, bias)
    check_dtype([torch.float32], a_scale, b_scale)
    check_dtype([dtype], bias)
    check(a_scale.shape == a.shape[:1] and b_scale.shape == b.shape[:1], "the scales must be (M) and (N)")
    return maths.scaled_product(a, b.T, a_scale[:, None], b_scale, bias, dtype)


def smooth_quant_matmul(a, a_scale, b, b_scale, dtype, /, bias=None):
    check_dtype([torch.int8], a, b)
    return smooth_product(a, b, a_scale, b_scale, dtype, bias)


def decoded(codes, bits):
    """In float64."""
    if bits == 8:
        check_dtype([torch.int8, FLOAT8], codes)
        return codes.double()
    check_dtype([torch.int8, FLOAT4], codes)
    raw = codes.view(torch.uint8).long()
    halves = torch.stack([raw % 16, raw // 16], -1).flatten(-2)
    if codes.dtype == torch.int8:
        return (halves - 16 * (halves >= 8)).double()
    return FLOAT4_SIZES[halves % 8].double() * (1 - 2 * (halves // 8))


def scaled(values, scales, height, width):
    check_shape((len(values) // height, values.shape[1] // width), scales)
    check(len(values) % height == values.shape[1] % width == 0, "the blocks must be whole")
    return values * scales.double().repeat_interleave(height, 0).repeat_interleave(width, 1)


def scaled_matmul(
    a, b, a_scale, b_scale, output_dtype, /, bias=None, *, quant_bit_size=8, a_quant_bit_size=-1
):
    check(output_dtype in HALVES, "output_dtype must be half or bfloat16")
    check((a_quant_bit_size == -1) == (a.dtype in HALVES) == (a_scale is None), "a_quant_bit_size")
    check_dense(a, b, a_scale, b_scale, bias)
    check_dtype([output_dtype], bias)
    check_float8(b.dtype)
    if a_scale is not None and a_scale.dim() == 1:
        return smooth_product(a, b, a_scale, b_scale, output_dtype, bias)
    weights = decoded(b, quant_bit_size)
    if a_scale is None:
        check_dtype([torch.float32] + [a.dtype] * (b_scale.dim() == 2), b_scale)
        group = a.shape[1] // (b_scale.shape[1] if b_scale.dim() == 2 else 1)
        check(b_scale.dim() == 1 or group in (64, 128, 256, 512, 1024), "groupsize")
        x, weights = a.double(), scaled(weights, b_scale.view(len(b), -1), 1, group)
    else:
        check_dtype([torch.float32, E8M0], a_scale, b_scale)
        height, width = (1, 32) if a_scale.dtype == E8M0 else (128, 128)
        x, weights = (
            scaled(decoded(a, a_quant_bit_size), a_scale, 1, width),
            scaled(weights, b_scale, height, width),
        )
    return (x @ weights.T + (0 if bias is None else bias)).to(output_dtype)
