from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Data, Flag, Op, Rows, Size

from ._rotation import rotate, tables

op = Op(
    "rope",
    family="rotary",
    shapes={
        "batch": Rows(longest=2051),
        "seq": Rows(),
        "heads": Size(longest=256),
        "head_dim": Size(minimum=2, multiple=2, longest=777, common=(80, 96, 128, 192)),
        "rotary_dim": Size("head_dim", minimum=2, multiple=2, at_most="head_dim", longest=256),
    },
    params={"interleaved": Flag(), "batched_tables": Flag(), "float32_tables": Flag()},
    differentiable=("x",),
    rowwise=("x",),
    batch=lambda case: Batch(("x", "y", *("cos", "sin") * case.batched_tables)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    table = (case.batch if case.batched_tables else 1, case.seq, case.rotary_dim // 2)
    return {
        "x": Data((case.batch, case.seq, case.heads, case.head_dim)),
        **tables(case, table, torch.float32 if case.float32_tables else None),
        "interleaved": case.interleaved,
    }


@op.reference
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    return rotate(x, cos, sin, interleaved)
