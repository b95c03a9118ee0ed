"""Which rows the indices of `embedding`, `gather` and `index_add` name."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Stream

PICKS = Choice(("random", "distinct", "in_order", "sorted", "skewed", "first", "last"), "random")
"""`distinct` and `in_order` repeat a row only once all are taken. `skewed` sends half to three rows."""


def picks(case: CaseSettings, stream: Stream, rows: int, shape: tuple[int, ...], dim: int = 0) -> Tensor:
    """Indices below `rows`, with the case's pattern along `dim`."""
    if not math.prod(shape) or not shape:
        return torch.full(shape, 0 if case.picks == "first" else rows - 1)
    others = list(shape)
    count = others.pop(dim)
    lines = _lines(case.picks, stream, rows, math.prod(others), count)
    return lines.reshape(*others, count).movedim(-1, dim)


def _lines(pattern: str, stream: Stream, rows: int, lines: int, count: int) -> Tensor:
    if pattern in ("first", "last"):
        return torch.full((lines, count), 0 if pattern == "first" else rows - 1)
    if pattern == "in_order":
        return (torch.arange(count) % rows).expand(lines, count)
    if pattern == "distinct":
        return stream.permutation(rows)[(stream.integers(rows, (lines, 1)) + torch.arange(count)) % rows]
    drawn = stream.integers(rows, (lines, count))
    if pattern == "skewed":
        favourites = torch.tensor([0, rows // 2, rows - 1])[stream.integers(3, drawn.shape)]
        drawn = drawn.where(stream.chance(0.5, drawn.shape), favourites)
    # The last row, a repeat far from its twin, and the first row: chance would miss them in a long table.
    if count > 3:
        drawn[0, -1] = drawn[0, 0]
    if drawn.numel() > 2:
        drawn.view(-1)[1] = 0
    drawn.view(-1)[count // 2] = rows - 1
    return drawn.sort().values if pattern == "sorted" else drawn


def most_repeats(case: CaseSettings, rows: int, count: int) -> int:
    """How many of `count` indices may name one row."""
    crowded = case.picks in ("skewed", "first", "last")
    return count if crowded else min(count, 2 * count // max(rows, 1) + 32)
