from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Data, GroupOp, Integer, Peers, Rows, Size

from ._collectives import PARAMS, payload, reduced, rows_in_step
from ._norms import EPS, WEIGHT_OFFSET, gain, unit_rms

op = GroupOp(
    "all_reduce_rms_norm",
    family="training",
    shapes={"rows": Rows(), "hidden": Size(common=(1024, 4096))},
    params={
        **PARAMS,
        "dims": Integer(2, minimum=2, maximum=3),
        "eps": EPS,
        "weight_offset": WEIGHT_OFFSET,
    },
    outputs=("y", "sum"),
    overwrites=("x", "residual"),
)


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    x = payload(case, rows_in_step(case, step))

    # As in a model, all ranks hold the same residual and weight. So each may norm its share of the rows.
    def residual() -> Tensor:
        return Data(x.shape).make(case.stream(f"residual {step}"), case.profile)

    return {
        "x": x,
        "residual": Built(x.shape, lambda own: residual()),
        "weight": Built((case.hidden,), lambda own: case.stream(f"weight {step}").normal((case.hidden,))),
        "eps": case.eps,
        "weight_offset": case.weight_offset,
    }


@op.reference
def all_reduce_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, group: Peers, weight_offset: float = 0.0
) -> tuple[Tensor, Tensor]:
    total = reduced(group.each("x"), "sum") + residual
    return unit_rms(total, eps) * gain(weight, weight_offset), total
