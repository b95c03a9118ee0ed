from __future__ import annotations

import math
from collections.abc import Mapping

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Op

from . import _tensors
from ._lines import misfit
from ._sort_judge import wrong_indices
from ._sort_keys import KEYS, keys

op = Op(
    "sort",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={"rank": _tensors.RANK, "dim": _tensors.DIM, "descending": Flag(), "stable": Flag(), "keys": KEYS},
    dtypes=_tensors.DTYPES,
    outputs=("values", "indices"),
    ids=("indices",),
    exact=lambda case: True,
    scratch=lambda case: math.prod(_tensors.shape(case)),
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    x = keys(case, case.descending)
    return {"x": x, "dim": case.dim, "descending": case.descending, "stable": case.stable}


op.constraint(misfit)


@op.reference
def sort(x: Tensor, dim: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    # The stable order is right either way. -0 equals 0.
    values, indices = x.sort(dim=dim, descending=descending, stable=True)
    return values, indices


@op.judge(instead_of=["indices"])
def lead_to_the_values(
    outputs: Mapping[str, Tensor], x: Tensor, dim: int, descending: bool, stable: bool
) -> str | None:
    return wrong_indices(x, dim, outputs["values"], outputs["indices"], stable)
