"""Reading and writing packed codes and e8m0 scales, with ops that every device has."""

from __future__ import annotations

import torch
from torch import Tensor

BLOCK_WIDTHS = {"fp8": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}


def unpacked_nibbles(packed: Tensor) -> Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def packed_nibbles(codes: Tensor) -> Tensor:
    return codes[..., 0::2] | (codes[..., 1::2] << 4)


def e8m0_values(scales: Tensor) -> Tensor:
    # The exponent 0 stands for a float32 subnormal.
    return (scales.int() << 23).clamp_min(1 << 22).view(torch.float32)
