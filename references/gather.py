from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Flag, Op, Rows, Stream

from . import _tensors
from ._lines import length, misfit
from ._moved_values import moved
from ._picks import PICKS, most_repeats, picks

op = Op(
    "gather",
    family="tensor",
    # d0 to d5 are the axes of x. The index is `count` long along dim.
    shapes={**_tensors.SHAPES, "count": Rows(common=(32, 1024))},
    params={
        "rank": _tensors.RANK,
        "dim": _tensors.DIM,
        # Of the other axes, those on which the index is shorter than x: by a third, or down to 1.
        "shorter": Choice(("none", "first", "last", "all", "to_one"), "none"),
        "picks": PICKS,
        "extremes": Flag(),
    },
    dtypes=_tensors.DTYPES,
    differentiable=("x",),
    exact=lambda case: ["y"],
    scratch=lambda case: math.prod(_index_shape(case)),
    rowwise=("x", "index"),
)
# So many upstream gradients of ordinary size fit float16 in one sum, even if all are equal.
_FLOAT16_TERMS = 15_000


def _index_shape(case: CaseSettings) -> tuple[int, ...]:
    sizes = list(_tensors.shape(case))
    others = [axis for axis in range(len(sizes)) if axis != case.dim % len(sizes)]
    for axis in {"none": [], "first": others[:1], "last": others[-1:]}.get(case.shorter, others):
        sizes[axis] = min(sizes[axis], 1 if case.shorter == "to_one" else max(1, sizes[axis] * 2 // 3))
    return _tensors.resized(tuple(sizes), case.dim, case.count)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def index(stream: Stream) -> Tensor:
        return picks(case, stream, length(case), _index_shape(case), case.dim)

    return {
        "x": moved(case, _tensors.shape(case)),
        "dim": case.dim,
        "index": Built(_index_shape(case), index, dtype=torch.int64),
    }


@op.constraint
def fits(case: CaseSettings) -> str | None:
    if cause := misfit(case):
        return cause
    if not _tensors.shape(case) and case.count != 1:
        return "at rank 0, count must be 1"
    if case.copies > 1 and _index_shape(case)[0] != case.d0:
        return "with copies, the index must be as long as x on the first axis"
    if case.count and not length(case):
        return "there is nothing to gather along an empty dim"
    terms = most_repeats(case, length(case), case.count) * 2.0**case.profile.upstream_exponent
    if case.dtype == torch.float16 and terms > _FLOAT16_TERMS:
        return "the gradient of so many repeats could overflow float16"
    return None


@op.reference
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    # At dim 1 of 3: y[i, j, k] = x[i, index[i, j, k], k].
    return x.gather(dim, index)
