from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Integer, Normal, Op, Real, Rows, Size, in_float32

from ._gradient_range import beyond_float16
from ._images import EXTENTS, per_axis
from ._norms import unit_rms
from .rounding import group_norm as rounding


def _shape(case: CaseSettings) -> tuple[int, ...]:
    return (case.batch, case.groups * case.per_group, *per_axis(case, EXTENTS))


op = Op(
    "group_norm",
    family="tensor",
    shapes={
        "batch": Rows(),
        "groups": Size(common=(32,)),
        "per_group": Size(common=(4, 10, 16, 40)),
        "depth": Size(1),
        "height": Size(1, common=(7, 32)),
        "width": Size(1, common=(7, 32)),
    },
    params={"axes": Integer(2, minimum=0, maximum=3), "eps": Real(1e-5, minimum=1e-6, maximum=1)},
    differentiable=("x", "weight", "bias"),
    rowwise=("x",),
    scratch=lambda case: math.prod(_shape(case)),
)


@op.constraint
def is_possible(case: CaseSettings) -> str | None:
    terms = case.batch * math.prod(per_axis(case, EXTENTS))
    if terms * case.per_group == 1:
        return "torch refuses a batch of one whose groups have one element"
    # The weight's gradient sums normalised values, whatever the data's size.
    return beyond_float16(case, _shape(case), terms / case.profile.peak() ** 2)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = _shape(case)
    return {
        "x": Data(shape),
        "groups": case.groups,
        "weight": Normal(shape[1:2]),
        "bias": Normal(shape[1:2], 0.5),
        "eps": case.eps,
    }


@op.reference
def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    rows = x.reshape(len(x), groups, x.shape[1:].numel() // groups)
    with in_float32():
        centred = rows - rows.mean(-1, keepdim=True)
    per_channel = (-1, *[1] * (x.dim() - 2))
    return unit_rms(centred, eps).reshape(x.shape) * weight.view(per_channel) + bias.view(per_channel)


op.rounding(rounding.group_norm)
