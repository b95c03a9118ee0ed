from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Op, Real, in_float32

from . import _scores
from ._rows import RANK, SHAPES, leading

op = Op(
    "softmax",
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


class _Softmax(torch.autograd.Function):
    """With the backward that kernels use: from the result as it was stored."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor) -> Tensor:
        y = _scores.probabilities(scores)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> Tensor:
        y: Tensor = ctx.saved_tensors[0]
        terms = upstreams[0] * y
        return _scores.with_remainder(y * (upstreams[0] - terms.sum(-1, keepdim=True)), terms)


@op.reference
def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    # With no scale there is no product to store, though a kernel may still multiply by log2(e).
    with in_float32() if scale == 1 else nullcontext():
        scores = x * scale
    y: Tensor = _Softmax.apply(scores if mask is None else scores.where(mask, -math.inf))  # type: ignore[no-untyped-call]
    return y


@op.comparable
def with_row_sums(outputs: Mapping[str, Tensor], **arguments: Any) -> dict[str, Tensor]:
    """Rounding a huge score moves single entries a long way, but never their sum."""
    return {"y": outputs["y"], "row sums of y": outputs["y"].sum(-1)}
