from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Normal, Op, Size, Weight

from ._rows import LEADING, RANK, leading

op = Op(
    "linear",
    family="feed_forward",
    shapes={**LEADING, "in_features": Size(), "out_features": Size()},
    params={"bias": Flag(), "rank": RANK},
    differentiable=("x", "weight", "bias"),
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
    sums_products=True,
    scratch=lambda case: math.prod(leading(case)) * case.out_features,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data((*leading(case), case.in_features)),
        "weight": Weight((case.out_features, case.in_features)),
        "bias": Normal((case.out_features,)) if case.bias else None,
    }


@op.reference
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None:
        return x @ weight.T
    # One step, because many kernels start their running sum from the bias.
    y: Tensor = bias.addmm(x.flatten(0, -2), weight.T).unflatten(0, x.shape[:-1])
    return y
