from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Data, Flag, Op, Stream

from . import _extremes, _numbers, _tensors

_FLOAT8 = torch.float8_e4m3fn

op = Op(
    "cast",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={
        "to": Choice((*_tensors.DTYPES, "float8_e4m3fn")),
        "from_float8": Flag(),
        # `range` spans the source's dtype. `ties` lies on and beside the points where the result changes.
        "numbers": Choice(("data", "range", "ties"), "data"),
        "rank": _tensors.RANK,
    },
    dtypes=_tensors.DTYPES,
    output_dtypes=lambda case: {"y": getattr(torch, case.to)},
    exact=lambda case: True,
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    source, to = _FLOAT8 if case.from_float8 else case.dtype, getattr(torch, case.to)
    return {"x": Data(_tensors.shape(case), dtype=source, edit=partial(_values, case, source, to)), "to": to}


@op.constraint
def is_defined(case: CaseSettings) -> str | None:
    if case.from_float8 and case.dtype != torch.float32:
        return "a cast from float8 is filed under float32"
    return _tensors.misfit(case) or _tensors.uncopyable(case, len(_tensors.shape(case)) > 0)


@op.reference
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    return x.to(to)


@op.judge()
def zeros_keep_their_signs(outputs: Mapping[str, Tensor], x: Tensor, to: torch.dtype) -> str | None:
    return (
        _extremes.wrong_zero(outputs["y"], x, x) if x.is_floating_point() and to.is_floating_point else None
    )


def _values(case: CaseSettings, source: torch.dtype, to: torch.dtype, data: Tensor, stream: Stream) -> Tensor:
    count = data.numel()
    if case.numbers == "range":
        x = _numbers.whole_range(source, count, stream)
    elif case.numbers == "ties":
        x = _ties(source, to, count, stream)
    else:
        x = data.flatten() * (1 if source.is_floating_point and to.is_floating_point else 8)
        x = x.where(stream.chance(0.6, x.shape), 0) if torch.bool in (source, to) else x
        x = _as(x.abs() if torch.uint8 in (source, to) else x, source)
    x = _rounded_once(x.double() if source.is_floating_point else x.long(), to)
    # Each value that does not fit gives way to one that does.
    fits = _fits(x, to)
    spares = x[fits] if fits.any() else x.new_ones(1)
    return x.where(fits, spares[stream.integers(len(spares), (count,))]).view(data.shape)


def _as(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return x.double().clamp(-_numbers.largest(dtype), _numbers.largest(dtype)).to(dtype)
    whole = x.nan_to_num().clamp(-(2.0**62), 2.0**62).long() if x.is_floating_point() else x
    return whole.clamp(*_numbers.integer_range(dtype))


def _ties(source: torch.dtype, to: torch.dtype, count: int, stream: Stream) -> Tensor:
    if to.is_floating_point and to != torch.float64:
        below = _numbers.whole_range(to, count, stream)
        points = (below.double() + _numbers.stepped(below, 1).double()) / 2
    else:
        points = _numbers.dealt(_numbers.special_integers(torch.int64), count, stream)
        if source.is_floating_point:
            points = points.double() + stream.integers(2, (count,)) / 2
    x, steps = _as(points, source), stream.integers(3, (count,)) - 1
    if not source.is_floating_point:
        ends = _numbers.special_integers(source).long()
        x = _as(x + steps * (x.double().abs() < 2.0**62), source)
    else:
        # float64 steps as float32 does, since it may pass through that.
        x = _numbers.stepped(x.float() if source == torch.float64 else x, steps).double()
        tops = [_numbers.largest(each) for each in (source, to) if each.is_floating_point]
        ends = _numbers.special_floats(torch.float64, [min(tops), 1, 2.0**-9])
        ends = (ends[ends.isfinite()] if source == _FLOAT8 else ends).to(source).double()
    x[::16] = _numbers.dealt(ends, len(x[::16]), stream)
    return x


def _rounded_once(x: Tensor, to: torch.dtype) -> Tensor:
    """Libraries, torch among them, reach a narrow float by way of a wide one. These values survive that."""
    if not to.is_floating_point or to == torch.float64:
        return x
    between = torch.float64 if to == torch.float32 else torch.float32
    return x.to(between).double() if x.is_floating_point() else _numbers.exact_in(x, between)


def _fits(x: Tensor, to: torch.dtype) -> Tensor:
    size = x.double().abs()
    # float32's subnormals are left out, since many devices flush them.
    usual = (size >= _numbers.SMALLEST_NORMAL) | (size == 0)
    if to == torch.bool:
        return usual
    if to.is_floating_point:
        return usual & ((size <= _numbers.largest(to)) | (size.isinf() & (to != _FLOAT8)))
    least, most = _numbers.integer_range(to)
    return usual & (x >= least) & (x < float(most + 1) if x.is_floating_point() else x <= most)
