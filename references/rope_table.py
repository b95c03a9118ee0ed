from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Built,
    CaseSettings,
    Flag,
    Integer,
    Op,
    Real,
    Rows,
    Size,
    Stream,
    in_float32,
)

from ._rope_scaling import SCALING_PARAMS, Scaling, magnitude, scaling_objection, scaling_of, slowing
from ._rope_sections import Proportions, position_rows, sections_of
from .rounding.rope_table import chained
from .rounding.substitution import with_steps

op = Op(
    "rope_table",
    family="rotary",
    shapes={"tokens": Rows(), "dim": Size(minimum=2, multiple=2, longest=1160, common=(80, 128))},
    params={
        "base": Real(10000.0, minimum=1),
        "context": Integer(4096, minimum=1, maximum=2**24),
        **SCALING_PARAMS,
        "sections": Proportions(),
        "interleaved_sections": Flag(),
    },
    opt_in=(*SCALING_PARAMS, "sections", "interleaved_sections"),
    outputs=("cos", "sin"),
    scratch=lambda case: 2 * case.tokens * case.dim,
)


@op.constraint
def options_go_together(case: CaseSettings) -> str | None:
    if case.interleaved_sections and case.sections == "none":
        return "interleaved_sections needs sections"
    if case.scaling == "longrope" and not case.tokens:
        return "longrope chooses its factors by the largest position, so it needs a token"
    return scaling_objection(case)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    sections = sections_of(case)
    shape = (3, case.tokens) if sections else (case.tokens,)

    def positions(stream: Stream) -> Tensor:
        chosen = stream.integers(case.context, shape)
        # Early positions are where the limit is tightest.
        chosen[..., 1::3] %= 64
        (chosen[-1] if sections else chosen)[:1], chosen[..., 2:3] = case.context - 1, 0
        # The largest decides for all, so it must not lie where a shortcut would look.
        return chosen.roll(case.tokens * 2 // 3, -1) if case.scaling == "longrope" else chosen

    return {
        "positions": Built(shape, positions, dtype=torch.int64),
        "dim": case.dim,
        "base": case.base,
        "dtype": case.dtype,
        "scaling": scaling_of(case),
        "sections": sections,
        "interleaved_sections": case.interleaved_sections and sections is not None,
    }


def _frequencies(dim: int, base: float) -> Tensor:
    return (torch.arange(0, dim, 2, dtype=torch.float64) * (-math.log(base) / dim)).exp()


def _angles(positions: Tensor, dim: int, base: float) -> Tensor:
    return positions * _frequencies(dim, base)


@op.reference
def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Scaling | None = None,
    sections: Sequence[int] | None = None,
    interleaved_sections: bool = False,
) -> tuple[Tensor, Tensor]:
    followed = (
        positions.T[:, position_rows(sections, interleaved_sections)] if sections else positions[:, None]
    )
    with in_float32():
        angles = _angles(followed, dim, base)
        if scaling:
            angles = angles * slowing(scaling, _frequencies(dim, base), base, positions)
        cos, sin = angles.cos(), angles.sin()
    length = magnitude(scaling) if scaling else 1
    return (cos, sin) if length == 1 else (cos * length, sin * length)


op.rounding(with_steps(rope_table, _angles=chained(_angles)))
