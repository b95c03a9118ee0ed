from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, GroupOp, Peers

from ._collectives import PARAMS, REDUCE, SHAPES, payload, reduced, rounds_nothing, rows_in_step

op = GroupOp(
    "all_reduce",
    family="collectives",
    shapes=SHAPES,
    params={"reduce": REDUCE, **PARAMS},
    overwrites=("x",),
    exact=rounds_nothing,
)


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    return {"x": payload(case, rows_in_step(case, step)), "reduce": case.reduce}


@op.reference
def all_reduce(x: Tensor, reduce: str, group: Peers) -> Tensor:
    return reduced(group.each("x"), reduce)
