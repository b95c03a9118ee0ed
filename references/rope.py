from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Data, Flag, Op, Rows, Size, Stream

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
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    table = (case.batch if case.batched_tables else 1, case.seq, case.rotary_dim // 2)
    dtype = torch.float32 if case.float32_tables else None

    def half_angle_tangents() -> Tensor:
        # A different angle for every position and pair, with no library function in its cosine and sine.
        return case.stream("angles").normal(table).double() * 1.5

    def cos(stream: Stream) -> Tensor:
        squares = half_angle_tangents().square()
        return (1 - squares) / (1 + squares)

    def sin(stream: Stream) -> Tensor:
        tangents = half_angle_tangents()
        return 2 * tangents / (1 + tangents.square())

    return {
        "x": Data((case.batch, case.seq, case.heads, case.head_dim)),
        "cos": Built(table, cos, dtype=dtype, expandable=False),
        "sin": Built(table, sin, dtype=dtype, expandable=False),
        "interleaved": case.interleaved,
    }


@op.reference
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    pairs = cos.shape[-1]
    cos, sin = cos[:, :, None], sin[:, :, None]
    turning, passing = x[..., : 2 * pairs], x[..., 2 * pairs :]
    axis = -1 if interleaved else -2
    a, b = turning.unflatten(-1, (pairs, 2) if interleaved else (2, pairs)).unbind(axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis)
    return torch.cat([turned.flatten(-2), passing], -1)
