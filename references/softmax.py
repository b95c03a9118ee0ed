from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Op, Real

from . import _scores
from ._rows import RANK, SHAPES, leading
from .rounding import softmax as rounding

op = Op(
    "softmax",
    family="logits",
    shapes=SHAPES,
    params={
        "scale": Real(1.0, minimum=1e-12),
        "mask": Choice(("none", "scattered", "leading"), "none"),
        "infinities": _scores.INFINITIES,
        "shift": _scores.SHIFT,
        "rank": RANK,
    },
    differentiable=("x",),
    rowwise=("x", "mask"),
    batch_axes=lambda case: len(leading(case)),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (*leading(case), case.hidden)
    mask = Built(shape, lambda stream: _scores.kept_entries(stream, shape, case.mask), dtype=torch.bool)
    return {
        "x": _scores.logits(case, shape),
        "scale": case.scale,
        "mask": None if case.mask == "none" else mask,
    }


op.constraint(_scores.shift_out_of_range)


@op.reference
def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    scores = x * scale
    return _scores.probabilities(scores if mask is None else scores.where(mask, -math.inf))


op.rounding(rounding.softmax)


@op.comparable
def with_row_sums(outputs: Mapping[str, Tensor], **arguments: Any) -> dict[str, Tensor]:
    """Rounding a huge score moves single entries a long way, but never their sum."""
    return {"y": outputs["y"], "row sums of y": outputs["y"].sum(-1)}
