"""4-bit codes, two to a byte with the even index in the low half."""

from __future__ import annotations

from collections.abc import Callable

import torch

from kconform.contract.operands import Built
from kconform.stream import Stream

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def pack_4bit(codes: torch.Tensor) -> torch.Tensor:
    """Codes from 0 to 15, [..., K], as uint8 [..., K/2]."""
    return (codes[..., 0::2] + codes[..., 1::2] * 16).to(torch.uint8)


def unpack_4bit(packed: torch.Tensor) -> torch.Tensor:
    """uint8 [..., K/2] as int64 codes [..., K]."""
    return torch.stack([packed % 16, packed // 16], -1).flatten(-2).long()


def e2m1_values(codes: torch.Tensor, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    """What unpacked 4-bit float codes stand for. The highest bit is the sign."""
    magnitudes = torch.tensor(_E2M1_MAGNITUDES, dtype=dtype)
    return torch.cat([magnitudes, -magnitudes])[codes]


def packed_4bit(shape: tuple[int, ...], codes: Callable[[Stream], torch.Tensor] | None = None) -> Built:
    """An operand of packed codes. `shape` counts codes; by default, all 16 are equally likely."""
    if shape[-1] % 2:
        raise ValueError(f"{shape[-1]} codes do not fill whole bytes: give that size multiple=2")
    return Built(
        (*shape[:-1], shape[-1] // 2),
        lambda stream: pack_4bit(codes(stream) if codes else stream.integers(16, shape)),
        dtype=torch.uint8,
    )
