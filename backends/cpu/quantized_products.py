"""Products of quantised operands: torch's fused CPU kernels where they fit, and else a float32 product."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called, conversion

from .._shared.block_scales import BLOCK_WIDTHS, e8m0_values, unpacked_nibbles
from .._shared.layouts import aligned
from .._shared.vendor_library import release
from .base import backend, refuse_graphs

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_LINEAR = "torch.nn.functional.linear"


def _dequantized(codes: Tensor, scales: Tensor, height: int, width: int) -> Tensor:
    if codes.dtype == torch.uint8:
        refuse_graphs(codes)
        table = torch.tensor([*_E2M1, *(-each for each in _E2M1)], device=codes.device)
        codes = table[unpacked_nibbles(codes).long()]
    steps = e8m0_values(scales) if scales.dtype == torch.uint8 else scales.float()
    steps = steps.repeat_interleave(height, 0)[: len(codes)].repeat_interleave(width, 1)
    return codes.float() * steps[:, : codes.shape[1]]


@backend.kernel("block_scaled_linear", calls=_LINEAR, composed=True)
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
    width = BLOCK_WIDTHS[format]
    weights = _dequantized(weight, weight_scale, width if format == "fp8" else 1, width)
    y = F.linear(_dequantized(x, x_scale, 1, width), weights)
    y = y if global_scale is None else y * global_scale
    return (y if bias is None else y + bias).to(out_dtype)


def _int4_product(x: Tensor, weight: Tensor, scales: Tensor, group_size: int, zeros: Tensor | None) -> Tensor:
    with conversion():
        packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(
            aligned(unpacked_nibbles(weight).int()), 1
        )
        # torch's weight is (code - 8) * scale + offset.
        offsets = torch.zeros_like(scales) if zeros is None else (8 - zeros.to(x.dtype)) * scales
        pairs = aligned(torch.stack([scales.T, offsets.T], -1))
    y: Tensor = torch.ops.aten._weight_int4pack_mm_for_cpu(aligned(x), packed, group_size, pairs)
    return y


def _int8_product(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    signed = (weight ^ 128).view(torch.int8)
    y: Tensor = torch.ops.aten._weight_int8pack_mm(aligned(x), aligned(signed), aligned(scales[:, 0]))
    return y


@backend.kernel("weight_only_linear")
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    fused = x.device.type == "cpu" and release(torch) >= (2, 6)
    if fused and format == "int4" and group_size in (32, 64, 128, 256) and len(weight) % 16 == 0:
        called("torch._weight_int4pack_mm_for_cpu", composed=bias is not None)
        y = _int4_product(x, weight, scales, group_size, zeros)
    # The int8 kernel reads whole vectors of 16 without checking K, and can crash on any other width.
    elif fused and format == "int8" and zeros is None and group_size == x.shape[1] and group_size % 16 == 0:
        called("torch._weight_int8pack_mm", composed=bias is not None)
        y = _int8_product(x, weight, scales)
    else:
        called(_LINEAR, composed=True)
        if format != "mxfp4":
            codes, middle = (unpacked_nibbles(weight), 8) if format == "int4" else (weight, 128)
            weight = codes.float() - (middle if zeros is None else zeros.repeat_interleave(group_size, 1))
        y = F.linear(x.float(), _dequantized(weight, scales, 1, group_size))
    return (y if bias is None else y + bias).to(x.dtype)


def _scaled_product(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor) -> Tensor:
    on_cpu = x.device.type == "cpu"
    if on_cpu and x.dtype == torch.int8:
        called("torch._int_mm", composed=True)
        return torch._int_mm(aligned(x), aligned(weight).T) * x_scale[:, None] * weight_scale
    if on_cpu and release(torch) >= (2, 13):
        called("torch._scaled_mm", composed=True)
        scales = aligned(x_scale[:, None]), aligned(weight_scale[None])
        return torch._scaled_mm(aligned(x), aligned(weight).T, *scales, out_dtype=torch.float32)
    called(_LINEAR, composed=True)
    return F.linear(x.float(), weight.float()) * x_scale[:, None] * weight_scale


@backend.kernel("scaled_grouped_linear", composed=True)
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    refuse_graphs(x)
    y, start = x_scale.new_empty((len(x), weight.shape[1]), dtype=out_dtype), 0
    for expert, size in enumerate(group_sizes.tolist()):
        if size:
            rows, start = slice(start, start + size), start + size
            y[rows] = _scaled_product(x[rows], weight[expert], x_scale[rows], weight_scale[expert])
    return y
