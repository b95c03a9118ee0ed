from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Op

from ._activations import ACTIVATIONS, activate
from ._rows import RANK, SHAPES, leading
from .rounding import activations as rounding
from .rounding.substitution import with_steps

# `hidden` is the result's width: a gated input is twice as wide.
op = Op(
    "activation",
    family="feed_forward",
    shapes=SHAPES,
    params={"kind": ACTIVATIONS, "gated": Flag(), "rank": RANK},
    differentiable=("x",),
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def keep_products_in_range(values: Tensor, stream: object) -> Tensor:
        # The activated half alone meets the profile's extremes.
        values[..., case.hidden :] /= case.profile.peak() * min(1.0, case.profile.magnitude())
        return values

    shape = (*leading(case), case.hidden * (2 if case.gated else 1))
    return {"x": Data(shape, edit=keep_products_in_range), "kind": case.kind, "gated": case.gated}


@op.reference
def activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    if not gated:
        return activate(x, kind)
    first, second = x.chunk(2, -1)
    return activate(first, kind) * second


op.rounding(with_steps(activation, activate=rounding.activate))
