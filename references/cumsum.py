from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Op

from . import _reduced_inputs, _tensors

op = Op(
    "cumsum",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={"dim": _tensors.DIM, "numbers": _reduced_inputs.NUMBERS, "rank": _tensors.RANK},
    dtypes=_tensors.DTYPES,
    differentiable=("x",),
    nonfinite=("y", "grad x"),
    rowwise=("x",),
)


def _axis(case: CaseSettings) -> int:
    return int(case.dim % max(1, len(_tensors.shape(case))))


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": _reduced_inputs.operand(case, "cumsum", [_axis(case)]), "dim": case.dim}


@op.constraint
def is_defined(case: CaseSettings) -> str | None:
    if case.numbers == "infinities" and not case.dtype.is_floating_point:
        return "integers have no infinities"
    is_long = _reduced_inputs.length(case, [_axis(case)]) > 4096
    if is_long and case.dtype == torch.float16 and case.profile.upstream_exponent > 0:
        return "the running sum of that upstream gradient overflows float16"
    return _tensors.misfit(case, case.dim) or _tensors.uncopyable(case, _axis(case) > 0)


@op.reference
def cumsum(x: Tensor, dim: int) -> Tensor:
    """A sum of integers is int64."""
    return x.cumsum(dim)


@op.judged_gradients
def where_finite(x: Tensor, dim: int) -> dict[str, Tensor]:
    finite = x.isfinite()
    return {} if finite.all() else {"grad x": finite.all(dim, keepdim=True)}
