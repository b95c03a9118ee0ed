from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Normal, Op, in_float32

from ._norms import EPS, unit_rms
from ._rows import RANK, SHAPES, leading
from .rounding import layer_norm as rounding
from .rounding.substitution import with_steps

op = Op(
    "layer_norm",
    family="norms",
    shapes=SHAPES,
    params={"eps": EPS, "rank": RANK},
    differentiable=("x", "weight", "bias"),
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data((*leading(case), case.hidden)),
        "weight": Normal((case.hidden,)),
        "bias": Normal((case.hidden,), 0.5),
        "eps": case.eps,
    }


def _standardized(x: Tensor, eps: float) -> Tensor:
    with in_float32():
        centred = x - x.mean(-1, keepdim=True)
    return unit_rms(centred, eps)


@op.reference
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return _standardized(x, eps) * weight + bias


op.rounding(with_steps(layer_norm, _standardized=rounding.standardized))
