from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Integer, Normal, Op, in_float32

from ._norms import EPS, unit_rms
from ._rows import RANK, SHAPES, leading

op = Op(
    "gated_rms_norm",
    family="recurrent",
    shapes=SHAPES,
    params={"eps": EPS, "gate_first": Flag(), "group_size": Integer(minimum=1), "rank": RANK},
    differentiable=("x", "gate", "weight"),
    rowwise=("x", "gate"),
    batch_axes=lambda case: len(leading(case)),
)


@op.constraint
def whole_groups(case: CaseSettings) -> str | None:
    if case.group_size and case.hidden % case.group_size:
        return f"group_size ({case.group_size}) must divide hidden ({case.hidden})"
    return None


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape, peak = (*leading(case), case.hidden), case.profile.peak()
    return {
        "x": Data(shape),
        # Gates grow with x until exp overflows, but only while their product with x fits float16.
        "gate": Normal(shape, scale=max(1, min(peak, 1024 / peak))),
        "weight": Normal((case.hidden,)),
        "eps": case.eps,
        "gate_first": case.gate_first,
        "group_size": case.group_size,
    }


@op.reference
def gated_rms_norm(
    x: Tensor,
    gate: Tensor,
    weight: Tensor,
    eps: float,
    gate_first: bool = False,
    group_size: int | None = None,
) -> Tensor:
    def norm(values: Tensor) -> Tensor:
        groups = values.reshape(-1, group_size or len(weight))
        return unit_rms(groups, eps).reshape(values.shape) * weight

    sigmoid = gate.sigmoid()
    # Only one rounding is counted for silu: few kernels store both the sigmoid and this product.
    with in_float32():
        silu = gate * sigmoid
    return norm(x * silu) if gate_first else norm(x) * silu
