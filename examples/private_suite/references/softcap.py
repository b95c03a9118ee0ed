"""An op of the suite's own: logits squashed into (-cap, cap)."""

from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Op, Real, Rows, Size

op = Op(
    "softcap",
    shapes={"rows": Rows(), "width": Size()},
    params={"cap": Real(30.0, minimum=1.0)},
    differentiable=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": Data((case.rows, case.width)), "cap": case.cap}


@op.reference
def softcap(x: Tensor, cap: float) -> Tensor:
    return (x / cap).tanh() * cap
