from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, GroupOp, Peers, Rows, Size, Weight

from ._collectives import PARAMS, reduced, rows_in_step

# `rows` counts those of one rank's slice, and `in_features` those that one rank holds.
op = GroupOp(
    "linear_reduce_scatter",
    family="training",
    shapes={
        "rows": Rows(common=(128,)),
        "in_features": Size(common=(1024,)),
        "out_features": Size(common=(4096,)),
    },
    params={"steady": PARAMS["steady"]},
    scratch=lambda case: case.ranks * case.rows * case.out_features,
)


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    return {
        "x": Data((rows_in_step(case, step) * case.ranks, case.in_features)),
        "weight": Weight((case.out_features, case.in_features)),
    }


@op.reference
def linear_reduce_scatter(x: Tensor, weight: Tensor, group: Peers) -> Tensor:
    own_rows = [whole.tensor_split(group.size)[group.rank] for whole in group.each("x")]
    return reduced([rows @ each.T for rows, each in zip(own_rows, group.each("weight"), strict=True)], "sum")
