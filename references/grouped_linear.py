from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Data, Op, Rows, Size, Weight

from ._groups import GROUPS, group_sizes

op = Op(
    "grouped_linear",
    family="experts",
    shapes={
        "tokens": Rows(longest=33000),
        "experts": Size(longest=256),
        "in_features": Size(longest=33000),
        "out_features": Size(longest=12289),
    },
    params={"groups": GROUPS},
    differentiable=("x", "weight"),
    sums_products=True,
    scratch=lambda case: case.tokens * case.out_features,
    batch=Batch(("x", "y"), grouped_by="group_sizes"),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data((case.tokens, case.in_features)),
        "weight": Weight((case.experts, case.out_features, case.in_features)),
        "group_sizes": group_sizes(case),
    }


@op.reference
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    groups = x.split(group_sizes.tolist())
    return torch.cat([rows @ matrix.T for rows, matrix in zip(groups, weight.unbind(), strict=True)])
