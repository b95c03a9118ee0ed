"""The operand of `reduce` and `cumsum`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Operand, Stream

from . import _numbers, _tensors

NUMBERS = Choice(("data", "ties", "peaks", "close", "lowest", "infinities"), "data")


def operand(case: CaseSettings, fn: str, axes: Sequence[int]) -> Operand:
    return Data(_tensors.shape(case), edit=partial(_values, case, fn, axes))


def length(case: CaseSettings, axes: Sequence[int]) -> int:
    """How many elements make one result."""
    sizes = _tensors.shape(case) or (1,)
    return math.prod(sizes[axis] for axis in axes)


def _values(case: CaseSettings, fn: str, axes: Sequence[int], data: Tensor, stream: Stream) -> Tensor:
    if not data.numel():
        return data
    last = tuple(range(-len(axes), 0))
    moved = torch.atleast_1d(data).movedim(tuple(axes), last)
    rows = moved.reshape(-1, length(case, axes))
    rows = _floats(case, fn, rows, stream) if data.is_floating_point() else _integers(case, fn, rows, stream)
    return rows.reshape(moved.shape).movedim(last, tuple(axes)).reshape(data.shape)


def _marks(rows: Tensor, stream: Stream) -> Tensor:
    """True once in each row: at an end, beside a likely split, or anywhere."""
    count, width = rows.shape
    split = 1 << max(0, (width - 1).bit_length() - 1)
    likely = torch.tensor([width - 1, 0, split, split - 1, width // 2, width - 2, split // 2])[:count]
    places = stream.integers(width, (count,))
    places[: len(likely)] = likely.clamp(0, width - 1)
    return torch.arange(width) == places[:, None]


def _thirds(rows: Tensor) -> Tensor:
    return (torch.arange(len(rows)) % 3)[:, None]


def _floats(case: CaseSettings, fn: str, rows: Tensor, stream: Stream) -> Tensor:
    width, winning = rows.shape[1], -1 if fn == "amin" else 1
    if case.numbers == "ties":
        rows = (stream.integers(4, rows.shape) - 2).float()
    elif case.numbers == "peaks":
        # Large enough that a sum cannot lose it in its rounding.
        lead = width.bit_length() if fn == "logsumexp" else math.isqrt(width) + 1
        rows = rows.where(~_marks(rows, stream), winning * (rows.abs().max() + lead))
    elif case.numbers == "close":
        base = torch.full(rows.shape, -3.0, dtype=case.dtype)
        rows = _numbers.stepped(base, stream.integers(4, rows.shape))
    elif case.numbers == "lowest":
        # Beyond the finite numbers from which kernels start a running maximum.
        top = _numbers.largest(case.dtype) / (1 if fn in ("amax", "amin", "argmax") else 2**72)
        rows = (stream.integers(64, rows.shape) / 128 - 1) * (winning * max(top, 6e4))
    if case.dtype == torch.float16:
        rows = _within_float16(rows.float(), fn)
    if case.numbers != "infinities":
        return rows
    # Rows that are masked in part, rows that are masked whole, and rows with an infinity that wins.
    marks, kind = _marks(rows, stream), _thirds(rows)
    hidden = stream.chance(0.3, rows.shape) | (torch.arange(width) < width // 2)
    rows = rows.masked_fill((kind == 1) | ((kind == 0) & hidden & ~marks), -winning * math.inf)
    return rows.masked_fill((kind == 2) & marks, winning * math.inf)


def _within_float16(rows: Tensor, fn: str) -> Tensor:
    """Scaled until the result cannot overflow. The sums inside a mean or a variance still can."""
    rows = rows.clamp(-65504, 65504)
    if fn in ("sum", "cumsum"):
        excess = float(rows.abs().max()) * rows.shape[1] / 2**15
    else:
        excess = float(rows.max() - rows.min()) / 2**6 if fn == "var" else 0
    return rows * 2.0 ** -math.frexp(excess)[1] if excess > 1 else rows


def _integers(case: CaseSettings, fn: str, rows: Tensor, stream: Stream) -> Tensor:
    least, most = _numbers.integer_range(case.dtype)
    winner, loser = (least, most) if fn == "amin" else (most, least)
    rows = rows.long()
    if case.numbers == "ties":
        rows = stream.integers(4, rows.shape) - (2 if least else 0)
    elif case.numbers == "peaks":
        others = rows.clamp(least + 1, most - 1) if most > 1 else torch.full_like(rows, loser)
        rows = others.masked_fill(_marks(rows, stream), winner)
    elif case.numbers == "close":
        # Told apart only by bits that no float holds.
        rows = most - stream.integers(4, rows.shape).clamp_max(most)
    elif case.numbers == "lowest":
        rows = loser + stream.integers(2, rows.shape) * (_thirds(rows) > 0) * (1 if winner > loser else -1)
    if fn in ("sum", "cumsum") and float(rows.double().abs().max()) * rows.shape[1] >= 2.0**63:
        rows = rows >> rows.shape[1].bit_length()
    return rows.clamp(least, most)
