from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Normal, Op

from ._norms import EPS, WEIGHT_OFFSET, gain, unit_rms
from ._rows import RANK, SHAPES, leading

op = Op(
    "rms_norm",
    family="norms",
    shapes=SHAPES,
    params={"eps": EPS, "rank": RANK, "weight_offset": WEIGHT_OFFSET},
    opt_in=("weight_offset",),
    differentiable=("x", "weight"),
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data((*leading(case), case.hidden)),
        "weight": Normal((case.hidden,)),
        "eps": case.eps,
        "weight_offset": case.weight_offset,
    }


@op.reference
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    return unit_rms(x, eps) * gain(weight, weight_offset)
