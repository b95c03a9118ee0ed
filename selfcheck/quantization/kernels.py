"""The correct quantisers and scaled products that faults are planted in."""

from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.sums import tiled_product
from .._shared.types import Kernel, Pair


def largest_code(to: torch.dtype) -> float:
    return 127.0 if to == torch.int8 else 448.0


def row_scales(x: Tensor, to: torch.dtype) -> Tensor:
    """[...,1], and 1 for a row of zeros."""
    peak = x.float().abs().amax(-1, keepdim=True)
    return (peak / largest_code(to)).masked_fill(peak == 0, 1)


def encode(scaled: Tensor, to: torch.dtype) -> Tensor:
    scaled = scaled.clamp(-largest_code(to), largest_code(to))
    return (scaled.round() if to == torch.int8 else scaled).to(to)


def quantize(x: Tensor, to: torch.dtype, ops: Arithmetic = EXACT) -> Pair:
    scale = row_scales(x, to)
    return encode(x.float() * ops.reciprocal(scale), to), scale[..., 0]


def encode_by_peak(x: Tensor, peak: Tensor, to: torch.dtype) -> Pair:
    limit = largest_code(to)
    return encode(x.float() * (limit / peak).masked_fill(peak == 0, 0.0)[..., None], to), peak * (1 / limit)


def quantize_by_peak(x: Tensor, to: torch.dtype) -> Pair:
    return encode_by_peak(x, x.float().abs().amax(-1), to)


def finished(total: Tensor, out_dtype: torch.dtype, bias: Tensor | None = None) -> Tensor:
    """The end of a scaled product: the bias is added in float32, and the sum is stored."""
    return (total if bias is None else total + bias).to(out_dtype)


def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    ops: Arithmetic = EXACT,
) -> Tensor:
    return finished(
        ops.matmul(x.float(), weight.float().T) * (x_scale[:, None] * weight_scale), out_dtype, bias
    )


def dequantize(total: Tensor, x_scale: Tensor, weight_scale: Tensor, **epilogue: Any) -> Tensor:
    return finished(total.float() * weight_scale * x_scale[:, None], **epilogue)


def tiled_scaled_linear(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    # float64 stands for an exact integer accumulator.
    total = tiled_product(x, weight, torch.float64 if x.dtype == torch.int8 else torch.float32)
    return dequantize(total, **epilogue)


CORRECT: dict[str, Kernel] = {"quantize": quantize, "scaled_linear": scaled_linear}
OPERANDS = {"quantize": "x", "scaled_linear": "x weight x_scale bias weight_scale"}
FORWARD_ONLY: tuple[str, ...] = ("quantize", "scaled_linear")
