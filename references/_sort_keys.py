"""The keys of `sort` and `topk`. A line is the keys along `dim`, and each line is of one kind."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Stream

from . import _tensors
from ._moved_values import ends, extremes, with_every_bit

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Just past these, float32 and float64 no longer tell whole numbers apart.
_CLOSE_CENTRES = {torch.int64: 2**53, torch.int32: 2**24, torch.uint8: 128}


def _signs(lines: Tensor, stream: Stream) -> Tensor:
    return (1 - 2 * stream.integers(2, lines.shape)).to(lines.dtype)


def _ties(lines: Tensor, stream: Stream) -> Tensor:
    """Five values. Zeros have both signs, and tie."""
    return stream.integers(3, lines.shape).to(lines.dtype) * _signs(lines, stream)


def _zeros(lines: Tensor, stream: Stream) -> Tensor:
    return torch.zeros_like(lines) * _signs(lines, stream)


def _close(lines: Tensor, stream: Stream) -> Tensor:
    """They differ only in their last bits, so a radix select finds all in one bucket."""
    bits = _BITS[lines.element_size()]
    centre = 1.5 if lines.is_floating_point() else _CLOSE_CENTRES.get(lines.dtype, 0)
    spread = min(lines.shape[1], 64 if lines.element_size() < 4 else 1 << 12)
    steps = stream.integers(2 if lines.dtype == torch.bool else spread, lines.shape).to(bits)
    return (torch.tensor(centre).to(lines.dtype).view(bits) + steps).view(lines.dtype)


def _close_negative(lines: Tensor, stream: Stream) -> Tensor:
    close = _close(lines, stream)
    return -close if lines.dtype.is_signed else close


def _mostly(end: int) -> Callable[[Tensor, Stream], Tensor]:
    """All but a few keys are what a kernel pads a line with, as in masked scores."""

    def kind(lines: Tensor, stream: Stream) -> Tensor:
        kept = stream.chance(min(0.25, 3 / lines.shape[1]), lines.shape)
        return lines.where(kept, ends(lines.dtype)[end])

    return kind


def _extremes(lines: Tensor, stream: Stream) -> Tensor:
    """Few enough for a short top-k to reach past the ends of the range."""
    kept = stream.chance(max(0.4, 1 - 24 / lines.shape[1]), lines.shape)
    return lines.where(kept, extremes(lines.dtype, stream, lines.shape))


def _blend(lines: Tensor, stream: Stream) -> Tensor:
    """For a case of one long line: several kinds in it."""
    for kind in (_ties, _close):
        lines = lines.where(stream.chance(0.85, lines.shape), kind(lines, stream))
    return _extremes(lines, stream)


_KINDS: dict[str, Callable[[Tensor, Stream], Tensor]] = {
    "plain": lambda lines, stream: lines,
    "ties": _ties,
    "ascending": lambda lines, stream: lines.sort(stable=True).values,
    "close": _close,
    "mostly_least": _mostly(0),
    "mostly_greatest": _mostly(1),
    "descending": lambda lines, stream: lines.sort(stable=True).values.flip(1),
    "extremes": _extremes,
    "close_negative": _close_negative,
    "zeros": _zeros,
    "all_least": lambda lines, stream: ends(lines.dtype)[0].expand_as(lines),
    "all_greatest": lambda lines, stream: ends(lines.dtype)[1].expand_as(lines),
    "blend": _blend,
}
KEYS = Choice(("each", *_KINDS), "each")
"""With `each`, the lines take the kinds in turn."""


def keys(case: CaseSettings, descending: bool) -> Data:
    def edit(values: Tensor, stream: Stream) -> Tensor:
        values = with_every_bit(values, case.dtype, stream)
        if not values.numel() or not values.dim():
            return values
        values = values.movedim(case.dim, -1).contiguous()
        lines = values.view(-1, values.shape[-1])
        kinds = list(_KINDS.values()) if case.keys == "each" else [_KINDS[case.keys]]
        for first, kind in enumerate(kinds[: len(lines)]):
            lines[first :: len(kinds)] = kind(lines[first :: len(kinds)], stream)
        if case.keys == "blend" and lines.shape[1] > 2:
            # The last key belongs first, so that a lost tail shows even in a short top-k.
            lines[:, -1] = ends(case.dtype)[int(descending)]
        return values.movedim(-1, case.dim)

    return Data(_tensors.shape(case), edit=edit)
