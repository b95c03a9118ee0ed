"""The formats in which a block of values shares a scale, and how their codes and scales are read."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import Choice, e2m1_values, pack_4bit, unpack_4bit

E4M3 = torch.float8_e4m3fn
E8M0_BIAS, E8M0_NAN = 127, 255
_E8M0_VALUES = (*(2.0 ** (stored - E8M0_BIAS) for stored in range(E8M0_NAN)), math.nan)
_E2M1_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)


@dataclass(frozen=True)
class Format:
    width: int
    """Of a block."""
    codes: torch.dtype
    """uint8 holds two e2m1 codes."""
    scales: torch.dtype
    """uint8 holds an e8m0 exponent."""

    @property
    def largest(self) -> float:
        return 448.0 if self.codes == E4M3 else 6.0

    def block(self, square: bool = False) -> tuple[int, int]:
        return self.width if square else 1, self.width


FORMATS = {
    "fp8": Format(128, E4M3, torch.float32),
    "mxfp8": Format(32, E4M3, torch.uint8),
    "mxfp4": Format(32, torch.uint8, torch.uint8),
    "nvfp4": Format(16, torch.uint8, E4M3),
}
FORMAT = Choice(tuple(FORMATS))
DTYPES = ("float32", "float16", "bfloat16")


def ragged_objection(format: str, size: str, length: int) -> str | None:
    width = FORMATS[format].width
    return (
        f"{format} needs {size} to be a multiple of {width}" if format != "fp8" and length % width else None
    )


def block_counts(shape: tuple[int, ...], block: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(shape[0] / block[0]), math.ceil(shape[1] / block[1])


def block_peaks(x: Tensor, block: tuple[int, int]) -> Tensor:
    """Each block's largest magnitude."""
    (down, across), (height, width) = block_counts(x.shape, block), block
    padded = F.pad(x.abs(), (0, across * width - x.shape[1], 0, down * height - x.shape[0]))
    return padded.reshape(down, height, across, width).amax((1, 3))


def per_element(of_blocks: Tensor, block: tuple[int, int], shape: tuple[int, ...]) -> Tensor:
    rows = of_blocks.repeat_interleave(block[0], 0)[: shape[0]]
    return rows.repeat_interleave(block[1], 1)[:, : shape[1]]


def two_to(exponents: Tensor) -> Tensor:
    """Exact, for whole numbers from -127 to 127."""
    return torch.tensor(_E8M0_VALUES, dtype=torch.float64)[exponents.long() + E8M0_BIAS]


def code_values(codes: Tensor) -> Tensor:
    return e2m1_values(unpack_4bit(codes)) if codes.dtype == torch.uint8 else codes.double()


def scale_values(scales: Tensor) -> Tensor:
    return two_to(scales.long() - E8M0_BIAS) if scales.dtype == torch.uint8 else scales.double()


def dequantized(codes: Tensor, scales: Tensor, block: tuple[int, int]) -> Tensor:
    """In float64, since the squares that size a product's noise outgrow float32 at e8m0's far ends."""
    values = code_values(codes)
    return values * per_element(scale_values(scales), block, values.shape)


def nearest_e4m3(values: Tensor) -> Tensor:
    return values.clamp(-448, 448).to(E4M3).to(values.dtype)


def nearest_codes(quotients: Tensor, dtype: torch.dtype) -> Tensor:
    """They saturate, and a tie goes to the even one."""
    if dtype == E4M3:
        return nearest_e4m3(quotients)
    sizes, midpoints = quotients.abs().contiguous(), quotients.new_tensor(_E2M1_MIDPOINTS)
    below, above = torch.bucketize(sizes, midpoints), torch.bucketize(sizes, midpoints, right=True)
    return pack_4bit(below.where(below % 2 == 0, above) + 8 * (quotients < 0))
