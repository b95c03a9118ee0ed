from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Normal, Op

from ._norms import EPS, unit_rms
from ._rows import RANK, SHAPES, leading

op = Op(
    "rms_norm",
    family="norms",
    shapes=SHAPES,
    params={"eps": EPS, "rank": RANK},
    differentiable=("x", "weight"),
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": Data((*leading(case), case.hidden)), "weight": Normal((case.hidden,)), "eps": case.eps}


@op.reference
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return unit_rms(x, eps) * weight
