from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, GroupOp, Peers

from ._collectives import PARAMS, REDUCE, SHAPES, payload, reduced, rounds_nothing, rows_in_step

# `rows` counts those of one rank's slice.
op = GroupOp(
    "reduce_scatter",
    family="collectives",
    shapes=SHAPES,
    params={"reduce": REDUCE, **PARAMS},
    exact=rounds_nothing,
)


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    return {"x": payload(case, rows_in_step(case, step) * case.ranks), "reduce": case.reduce}


@op.reference
def reduce_scatter(x: Tensor, reduce: str, group: Peers) -> Tensor:
    return reduced([whole.tensor_split(group.size)[group.rank] for whole in group.each("x")], reduce)
