"""Turning pairs of channels, and the tables that cases turn them by."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Stream


def tables(case: CaseSettings, shape: tuple[int, ...], dtype: torch.dtype | None = None) -> Arguments:
    def half_angle_tangents() -> Tensor:
        # A different angle for every position and pair, with no library function in its cosine and sine.
        return case.stream("angles").normal(shape).double() * 1.5

    def cos(stream: Stream) -> Tensor:
        squares = half_angle_tangents().square()
        return (1 - squares) / (1 + squares)

    def sin(stream: Stream) -> Tensor:
        tangents = half_angle_tangents()
        return 2 * tangents / (1 + tangents.square())

    return {
        "cos": Built(shape, cos, dtype=dtype, expandable=False),
        "sin": Built(shape, sin, dtype=dtype, expandable=False),
    }


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """x is [..., heads, D]. The tables are [..., pairs], and all heads share them."""
    pairs = cos.shape[-1]
    cos, sin = cos[..., None, :], sin[..., None, :]
    turning, passing = x[..., : 2 * pairs], x[..., 2 * pairs :]
    axis = -1 if interleaved else -2
    a, b = turning.unflatten(-1, (pairs, 2) if interleaved else (2, pairs)).unbind(axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis)
    return torch.cat([turned.flatten(-2), passing], -1)
