"""Quantisation in blocks. torch has no fused kernel for it."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.block_scales import BLOCK_WIDTHS, e8m0_values, packed_nibbles
from .base import backend

_E2M1_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_FRACTION = (1 << 23) - 1


def _exponents(peaks: Tensor, largest: float, round_up: bool) -> Tensor:
    """With float32's bias, which is also e8m0's."""
    if round_up:
        # Any fraction carries into the exponent, but a subnormal up to 2^-127 stays at 0.
        bits = (peaks / largest).view(torch.int32)
        return ((bits + _FRACTION) >> 23).masked_fill(bits <= 1 << 22, 0)
    return ((peaks.view(torch.int32) >> 23) - math.floor(math.log2(largest))).clamp_min(0)


def _e2m1(quotients: Tensor) -> Tensor:
    sizes, codes = quotients.abs(), (quotients < 0).to(torch.uint8) * 8
    for midpoint in _E2M1_MIDPOINTS:
        codes += sizes > midpoint
    return packed_nibbles(codes)


@backend.kernel("block_quantize", calls="torch.amax and div", composed=True)
def block_quantize(
    x: Tensor, format: str, square: bool, round_up: bool, global_scale: Tensor | None
) -> tuple[Tensor, Tensor]:
    (rows, columns), width = x.shape, BLOCK_WIDTHS[format]
    height, largest = width if square else 1, 6.0 if format.endswith("4") else 448.0
    padded = F.pad(x.float(), (0, -columns % width, 0, -rows % height))
    blocks = padded.reshape(len(padded) // height, height, padded.shape[1] // width, width)
    peaks = blocks.abs().amax((1, 3))
    if format == "nvfp4":
        outer = 1.0 if global_scale is None else global_scale
        scales = (peaks / largest / outer).clamp_max(448).to(torch.float8_e4m3fn)
        steps = scales.float() * outer
    elif format == "fp8" and not round_up:
        scales = steps = peaks / largest
    else:
        exponents = _exponents(peaks, largest, round_up)
        steps = e8m0_values(exponents)
        scales = steps if format == "fp8" else exponents.to(torch.uint8)
    quotients = (blocks / steps.masked_fill(steps == 0, 1)[:, None, :, None]).reshape(padded.shape)
    quotients = quotients[:rows, :columns].clamp(-largest, largest)
    return (_e2m1(quotients) if largest == 6 else quotients.to(torch.float8_e4m3fn)), scales
