"""The correct block quantiser and quantised products that faults are planted in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.types import Kernel, Pair
from ..quantization.kernels import finished

E4M3 = torch.float8_e4m3fn
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
WIDTHS = {"fp8": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}
Product = Callable[[Tensor, Tensor], Tensor]
"""x times the transposed weight."""


def nibbles(packed: Tensor) -> Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def code_values(codes: Tensor) -> Tensor:
    if codes.dtype != torch.uint8:
        return codes.float()
    return torch.tensor([*E2M1, *(-size for size in E2M1)])[nibbles(codes).long()]


def scale_values(scales: Tensor) -> Tensor:
    if scales.dtype != torch.uint8:
        return scales.float()
    return (2.0 ** (scales.double() - 127)).float().masked_fill(scales == 255, math.nan)


def spread(scales: Tensor, height: int, width: int, shape: torch.Size) -> Tensor:
    """The scale of each element."""
    return scales[torch.arange(shape[0]) // height][:, torch.arange(shape[1]) // width]


def dequantized(codes: Tensor, scales: Tensor, width: int, height: int = 1) -> Tensor:
    values = code_values(codes)
    return values * spread(scale_values(scales), height, width, values.shape)


def plain_product(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight.T


@dataclass(frozen=True)
class Quantizer:
    """Each step is a method, which a fault overrides. A block's peak is raised to `floor`."""

    floor: float = 0.0

    def __call__(
        self, x: Tensor, format: str, square: bool, round_up: bool, global_scale: Tensor | None
    ) -> Pair:
        width, largest = WIDTHS[format], 6.0 if format.endswith("4") else 448.0
        height = width if square else 1
        padded = F.pad(x.float(), (0, -x.shape[1] % width, 0, -len(x) % height))
        blocks = padded.reshape(len(padded) // height, height, padded.shape[1] // width, width)
        peaks, outer = self.peaks(blocks).clamp_min(self.floor), 1.0 if global_scale is None else global_scale
        if format == "nvfp4":
            scales = self.e4m3(peaks / largest / outer)
        elif format == "fp8" and not round_up:
            scales = peaks / largest
        else:
            scales = (self.exponents(peaks, largest, round_up).clamp(-127, 127) + 127).to(torch.uint8)
            scales = scale_values(scales) if format == "fp8" else scales
        steps = spread(self.steps(scales, peaks / largest, outer), height, width, x.shape)
        quotients = self.quotients(x.float(), steps)
        if largest == 448:
            return self.e4m3(quotients), scales
        codes = (self.e2m1(quotients.abs()) + 8 * quotients.signbit()).to(torch.uint8)
        return codes[:, 0::2] | codes[:, 1::2] << 4, scales

    def peaks(self, blocks: Tensor) -> Tensor:
        return blocks.abs().amax((1, 3))

    def exponents(self, peaks: Tensor, largest: float, round_up: bool) -> Tensor:
        if round_up:
            return (peaks.double() / largest).log2().ceil()
        return peaks.double().log2().floor() - math.floor(math.log2(largest))

    def steps(self, scales: Tensor, unrounded: Tensor, outer: Tensor | float) -> Tensor:
        return scale_values(scales) * outer

    def quotients(self, x: Tensor, steps: Tensor) -> Tensor:
        return x / steps.masked_fill(steps == 0, 1)

    def e4m3(self, values: Tensor) -> Tensor:
        return values.clamp(-448, 448).to(E4M3)

    def e2m1(self, sizes: Tensor) -> Tensor:
        return torch.bucketize(sizes.contiguous(), torch.tensor(E2M1).unfold(0, 2, 1).mean(1), right=True)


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
    product: Product = plain_product,
) -> Tensor:
    width = WIDTHS[format]
    weights = dequantized(weight, weight_scale, width, width if format == "fp8" else 1)
    total = product(dequantized(x, x_scale, width), weights)
    return finished(total if global_scale is None else total * global_scale, out_dtype, bias)


def centred_codes(weight: Tensor, format: str, group_size: int, zeros: Tensor | None) -> Tensor:
    if format == "mxfp4":
        return code_values(weight)
    codes, middle = (nibbles(weight).float(), 8) if format == "int4" else (weight.float(), 128)
    return codes - (middle if zeros is None else spread(zeros, 1, group_size, codes.shape))


def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None,
    bias: Tensor | None,
    product: Product = plain_product,
) -> Tensor:
    weights = dequantized(centred_codes(weight, format, group_size, zeros), scales, group_size)
    return finished(product(x.float(), weights), x.dtype, bias)


def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
    product: Product = plain_product,
) -> Tensor:
    y = torch.zeros(len(x), weight.shape[1])
    ends = group_sizes.cumsum(0).tolist()
    for expert, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if end > start:
            y[start:end] = product(x[start:end].float(), weight[expert].float()) * weight_scale[expert]
    return finished(y * x_scale[:, None], out_dtype)


CORRECT: dict[str, Kernel] = {
    "block_quantize": Quantizer(),
    "block_scaled_linear": block_scaled_linear,
    "weight_only_linear": weight_only_linear,
    "scaled_grouped_linear": scaled_grouped_linear,
}
OPERANDS = {
    "block_quantize": "x",
    "block_scaled_linear": "x weight x_scale bias weight_scale",
    "weight_only_linear": "x scales zeros bias weight",
    "scaled_grouped_linear": "x weight x_scale weight_scale group_sizes",
}
FORWARD_ONLY = tuple(CORRECT)
