from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Data, Flag, Op, Rows, Stream

from . import _tensors
from ._lines import length, misfit
from ._moved_values import with_every_bit
from ._picks import PICKS, picks

op = Op(
    "index_add",
    family="tensor",
    # d0 to d5 are the axes of x. The source is `count` long along dim.
    shapes={**_tensors.SHAPES, "count": Rows(common=(16, 1024))},
    params={"rank": _tensors.RANK, "dim": _tensors.DIM, "picks": PICKS, "scalar_index": Flag()},
    dtypes=_tensors.DTYPES,
    differentiable=("x", "source"),
    exact=lambda case: ["grad x", "grad source"],
    scratch=lambda case: math.prod(_tensors.shape(case)),
    rowwise=("x", "source"),
)
# What the terms of a float16 sum may come to, in units of the largest, if all fall into one row.
_FLOAT16_ROOM = 2**13


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def index(stream: Stream) -> Tensor:
        return picks(case, stream, length(case), index_shape)

    def start(values: Tensor, stream: Stream) -> Tensor:
        return with_every_bit(values, case.dtype, stream) if case.dtype == torch.float64 else values

    def terms(values: Tensor, stream: Stream) -> Tensor:
        if case.dtype == torch.float16:
            excess = math.frexp(case.profile.peak() * case.count / _FLOAT16_ROOM)[1]
            return values * 2.0 ** -max(excess, 0)
        # Sums of bool are `or`, and would nearly all be true.
        return (
            values & stream.chance(0.5, values.shape) if case.dtype == torch.bool else start(values, stream)
        )

    shape, index_shape = _tensors.shape(case), () if case.scalar_index else (case.count,)
    return {
        "x": Data(shape, edit=start),
        "dim": case.dim,
        "index": Built(index_shape, index, dtype=torch.int64),
        "source": Data(_tensors.resized(shape, case.dim, case.count), edit=terms),
    }


@op.constraint
def fits(case: CaseSettings) -> str | None:
    if cause := misfit(case):
        return cause
    if (case.scalar_index or not _tensors.shape(case)) and case.count != 1:
        return "with x or the index of rank 0, count must be 1"
    return "there is nothing to add to along an empty dim" if case.count and not length(case) else None


@op.reference
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    # At dim 1: y = x, then y[:, index[j]] += source[:, j] for each j. Integers wrap round.
    return x.index_add(dim, index, source)
