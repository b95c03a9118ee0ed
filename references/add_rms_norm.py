from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Normal, Op

from ._norms import EPS, WEIGHT_OFFSET, gain, unit_rms
from ._rows import RANK, SHAPES, leading

op = Op(
    "add_rms_norm",
    family="norms",
    shapes=SHAPES,
    params={"eps": EPS, "rank": RANK, "weight_offset": WEIGHT_OFFSET},
    opt_in=("weight_offset",),
    outputs=("y", "sum"),
    differentiable=("x", "residual", "weight"),
    rowwise=("x", "residual"),
    batch_axes=lambda case: len(leading(case)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (*leading(case), case.hidden)
    return {
        "x": Data(shape),
        "residual": Data(shape),
        "weight": Normal((case.hidden,)),
        "eps": case.eps,
        "weight_offset": case.weight_offset,
    }


@op.reference
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0
) -> tuple[Tensor, Tensor]:
    total = x + residual
    return unit_rms(total, eps) * gain(weight, weight_offset), total
