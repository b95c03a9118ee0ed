from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, Axes, Data, Normal, Op, in_float32, rounding_error

from ._norms import EPS, unit_rms
from ._rows import RANK, SHAPES, leading

op = Op(
    "layer_norm",
    shapes=SHAPES,
    params={"eps": EPS, "rank": RANK},
    differentiable=("x", "weight", "bias"),
    rowwise=("x",),
)


@op.inputs
def inputs(case: Axes) -> Arguments:
    return {
        "x": Data((*leading(case), case.hidden)),
        "weight": Normal((case.hidden,)),
        "bias": Normal((case.hidden,), 0.5),
        "eps": case.eps,
    }


@op.reference
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    with in_float32():
        # A kernel may scale first, as x * rstd - mean * rstd, and so round at the size of x.
        # A backward that takes sum(dy * x) - sum(dy) * mean does so several times.
        mean = x.mean(-1, keepdim=True)
        centred = x - mean + rounding_error(x.detach() + 2 * mean.detach())
        # A backward of the form a * dy + b * x + c rounds b's own error again, at the size of x.
        variance = centred.detach().square().mean(-1, keepdim=True) + eps
        second_order = rounding_error(x.detach().square() * (2.0**-22 / variance))
        centred = centred + (x - x.detach()) * second_order
    return unit_rms(centred, eps) * weight + bias
