from __future__ import annotations

import math
from collections.abc import Mapping

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Op, Size

from . import _tensors
from ._lines import length, misfit
from ._sort_judge import wrong_indices
from ._sort_keys import KEYS, keys

op = Op(
    "topk",
    family="tensor",
    shapes={**_tensors.SHAPES, "k": Size(minimum=0, longest=4104, common=(50, 512, 2048))},
    params={
        "rank": _tensors.RANK,
        "dim": _tensors.DIM,
        "largest": Flag(True),
        # The kernel takes all but k keys, so that `k: 0` is the whole line at any length.
        "all_but": Flag(),
        "keys": KEYS,
    },
    dtypes=[name for name in _tensors.DTYPES if name != "bool"],
    outputs=("values", "indices"),
    ids=("indices",),
    exact=lambda case: True,
    scratch=lambda case: math.prod(_tensors.shape(case)),
    rowwise=("x",),
)


def _taken(case: CaseSettings) -> int:
    k: int = case.k
    return length(case) - k if case.all_but else k


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": keys(case, case.largest), "k": _taken(case), "dim": case.dim, "largest": case.largest}


@op.constraint
def fits(case: CaseSettings) -> str | None:
    if cause := misfit(case):
        return cause
    if case.k > length(case):
        return f"k ({case.k}) must be at most the length along dim ({length(case)})"
    return None if _tensors.shape(case) or _taken(case) else "a tensor of rank 0 cannot be empty"


@op.reference
def topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    values, indices = x.sort(dim=dim, descending=largest, stable=True)
    return (values.narrow(dim, 0, k), indices.narrow(dim, 0, k)) if x.dim() else (values, indices)


@op.judge(instead_of=["indices"])
def lead_to_the_values(
    outputs: Mapping[str, Tensor], x: Tensor, k: int, dim: int, largest: bool
) -> str | None:
    return wrong_indices(x, dim, outputs["values"], outputs["indices"])
