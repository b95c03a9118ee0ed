from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Built,
    CaseSettings,
    Integer,
    Op,
    Real,
    Rows,
    Size,
    Stream,
    in_float32,
)

from .rounding.rope_table import chained
from .rounding.substitution import with_steps

op = Op(
    "rope_table",
    family="rotary",
    shapes={"tokens": Rows(), "dim": Size(minimum=2, multiple=2, longest=1160, common=(80, 128))},
    params={"base": Real(10000.0, minimum=1), "context": Integer(4096, minimum=1, maximum=2**24)},
    outputs=("cos", "sin"),
    scratch=lambda case: 2 * case.tokens * case.dim,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def positions(stream: Stream) -> Tensor:
        chosen = stream.integers(case.context, (case.tokens,))
        # Early positions are where the limit is tightest.
        chosen[1::3] %= 64
        chosen[:1], chosen[2:3] = case.context - 1, 0
        return chosen

    return {
        "positions": Built((case.tokens,), positions, dtype=torch.int64),
        "dim": case.dim,
        "base": case.base,
        "dtype": case.dtype,
    }


def _angles(positions: Tensor, dim: int, base: float) -> Tensor:
    frequencies = (torch.arange(0, dim, 2, dtype=torch.float64) * (-math.log(base) / dim)).exp()
    return positions[:, None] * frequencies


@op.reference
def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    with in_float32():
        angles = _angles(positions, dim, base)
        return angles.cos(), angles.sin()


op.rounding(with_steps(rope_table, _angles=chained(_angles)))
