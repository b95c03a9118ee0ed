from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Data, Op, Rows, Size, Stream, Weight

op = Op(
    "grouped_linear",
    family="experts",
    shapes={
        "tokens": Rows(longest=33000),
        "experts": Size(longest=256),
        "in_features": Size(longest=33000),
        "out_features": Size(longest=12289),
    },
    params={"groups": Choice(("ragged", "even", "some_empty", "one"), "ragged")},
    differentiable=("x", "weight"),
    scratch=lambda case: case.tokens * case.out_features,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def group_sizes(stream: Stream) -> Tensor:
        shares = stream.integers(8, (case.experts,)) + 1
        if case.groups == "even":
            shares[:] = 1
        elif case.groups == "one":
            shares *= torch.arange(case.experts) == stream.integers(case.experts, (1,))
        elif case.groups == "some_empty" and case.experts > 1:
            # The first, two in a row and the last.
            shares[0], shares[2:4], shares[max(2, case.experts - 1) :] = 0, 0, 0
        ends: Tensor = shares.cumsum(0) * case.tokens // shares.sum()
        return ends.diff(prepend=ends.new_zeros(1))

    return {
        "x": Data((case.tokens, case.in_features)),
        "weight": Weight((case.experts, case.out_features, case.in_features)),
        "group_sizes": Built((case.experts,), group_sizes, dtype=torch.int64, expandable=False),
    }


@op.reference
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    groups = x.split(group_sizes.tolist())
    return torch.cat([rows @ matrix.T for rows, matrix in zip(groups, weight.unbind(), strict=True)])
