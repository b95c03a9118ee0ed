"""Values for ops that move or compare data, chosen so that a detour through another dtype shows."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Data, Stream


def ends(dtype: torch.dtype) -> Tensor:
    """The least and the greatest value."""
    if dtype.is_floating_point:
        return torch.tensor([-math.inf, math.inf], dtype=dtype)
    limits = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return torch.tensor(limits).to(dtype)


def extremes(dtype: torch.dtype, stream: Stream, shape: torch.Size) -> Tensor:
    """Values at the ends of the range, around zero, and where a narrower dtype ends. None is subnormal."""
    if dtype.is_floating_point:
        sizes = (0.0, torch.finfo(dtype).tiny, torch.finfo(dtype).max, math.inf)
        table = torch.tensor([sign * size for size in sizes for sign in (1, -1)], dtype=dtype)
    else:
        least, most = ends(dtype).long().tolist()
        edges = [sign * (2**bits + step) for bits in (7, 15, 31) for step in (-1, 0) for sign in (1, -1)]
        fitting = [each for each in (least + 1, -1, 0, most - 1, *edges) if least <= each <= most]
        table = torch.tensor([least, most] * 2 + fitting).to(dtype)
    return table[stream.integers(len(table), shape)]


def with_every_bit(values: Tensor, dtype: torch.dtype, stream: Stream) -> Tensor:
    """In `dtype`, with the low bits of float64 in use. Half of the integers are from the whole range."""
    if dtype == torch.float64:
        return values.double() * (1 + stream.normal(values.shape).double() * 2.0**-26)
    if dtype.is_floating_point or dtype == torch.bool:
        return values.to(dtype)
    anywhere = stream.integers(2**32, values.shape)
    if dtype == torch.int64:
        anywhere += (stream.integers(2**32, values.shape) - 2**31) * 2**32
    return values.where(stream.chance(0.5, values.shape), anywhere).to(dtype)


def moved(case: CaseSettings, shape: tuple[int, ...]) -> Data:
    """An operand that is only copied from. With the option `extremes`, half of it is those."""

    def edit(values: Tensor, stream: Stream) -> Tensor:
        values = with_every_bit(values, case.dtype, stream)
        if not case.extremes:
            return values
        return values.where(stream.chance(0.5, shape), extremes(case.dtype, stream, values.shape))

    return Data(shape, edit=edit)
