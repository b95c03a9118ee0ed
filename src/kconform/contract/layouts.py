"""Memory layouts: where each element of an operand lies in its buffer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

LAYOUTS = ("contiguous", "transposed", "permuted", "stepped", "padded", "offset", "expanded")
"""What sweeps and `all` go through."""
CHANNELS_LAST = ("channels_last", "channels_last_padded")
"""For images, whose second axis holds the channels. Only a case that names one gets it."""
EXPANDED = ("expanded", "expanded_last", "expanded_all")
"""Stride 0 on the first axis that is longer than 1, on the last such axis, or on every one."""
FAR = "far"
"""Rows so far apart that the last lies beyond 2^32 elements."""
ONLY_BY_NAME = (FAR, *CHANNELS_LAST, *EXPANDED[1:], "transposed_padded", "unit_strides_0")
NAMED_LAYOUTS = (*LAYOUTS, *ONLY_BY_NAME)
UPSTREAM = "grad"
"""The name of the upstream gradient, wherever operands are named."""
GRADIENT = "grad "
"""Starts the name of each gradient among a case's results."""

# Elements before and after every operand. A multiple of 256 keeps the alignment of a fresh tensor.
GUARD = 256
# Rows stay aligned for 16-byte loads, so that a kernel's fast path is the one that meets the gaps.
_ROW_PADDING = 8
# Each far row touches several pages of its own.
_MOST_FAR_ROWS, _MOST_FAR_ELEMENTS = 1 << 12, 1 << 22


@dataclass(frozen=True)
class Geometry:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    length: int
    """Of the whole buffer, guards included."""


def applies(layout: str, shape: Sequence[int]) -> bool:
    """Whether a tensor of this shape can differ from a contiguous one in that way."""
    if layout in ("transposed", "transposed_padded"):
        return len(shape) >= 2
    if layout == "permuted" or layout in CHANNELS_LAST:
        return len(shape) >= 3
    if layout == "padded":
        return len(shape) >= 2
    if layout == FAR:
        axis = rows_axis(shape)
        return (
            axis < len(shape) - 1
            and 0 not in shape
            and shape[axis] <= _MOST_FAR_ROWS
            and math.prod(shape) <= _MOST_FAR_ELEMENTS
        )
    if layout == "unit_strides_0":
        return 1 in shape
    return layout not in EXPANDED or bool(expanded_axes(shape, layout))


def rows_axis(shape: Sequence[int]) -> int:
    """The first that is longer than 1."""
    return next((axis for axis, size in enumerate(shape) if size > 1), len(shape))


def expanded_axes(shape: Sequence[int], layout: str) -> list[int]:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    return {"expanded": axes[:1], "expanded_last": axes[-1:], "expanded_all": axes}.get(layout, [])


def geometry(shape: Sequence[int], layout: str) -> Geometry:
    order = list(range(len(shape)))
    room = [max(size, 1) for size in shape]
    if layout == "transposed" and applies(layout, shape):
        order[-2:] = order[-1], order[-2]
    elif layout == "transposed_padded" and applies(layout, shape):
        # Some columns of a wider matrix. Unlike a transposed one, a single row of it is not dense.
        order[-2:] = order[-1], order[-2]
        room[-2] += _ROW_PADDING
    elif layout == "permuted" and applies(layout, shape):
        order[-3:-1] = order[-2], order[-3]
    elif layout == "padded" and applies(layout, shape):
        # A slice along every axis, so that no two strides can be merged.
        room = [size + 1 for size in room[:-1]] + [room[-1] + _ROW_PADDING]
    elif layout in CHANNELS_LAST and applies(layout, shape):
        order.append(order.pop(1))
        if layout == "channels_last_padded":
            room[1] += _ROW_PADDING
    shared = expanded_axes(shape, layout)
    if layout == "unit_strides_0":
        # Still dense, but a kernel that tells layouts by their strides may take it for another.
        shared = [axis for axis, size in enumerate(shape) if size == 1]

    strides = [0] * len(shape)
    step = 2 if layout == "stepped" else 1
    for axis in reversed(order):
        if axis not in shared:
            strides[axis] = step
            step *= room[axis]
    offset = GUARD + (layout == "offset")
    span = (
        0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    )
    return Geometry(tuple(shape), tuple(strides), offset, offset + span + GUARD)
