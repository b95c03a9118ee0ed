"""What the ops that take a softmax share."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Real, Stream

SHIFT = Real(0.0)
"""Added to every logit. A softmax must not notice."""
INFINITIES = Choice(("none", "scattered", "leading"), "none")

# Up to here a kernel may round at the logits' own size, as `x - (max + log(sum))` does: that costs
# 1e-4 at most. Further out it would lose the answer, and must subtract the maximum first.
ROUNDABLE_LOGIT = 2048.0


def probabilities(scores: Tensor) -> Tensor:
    """The softmax of the last axis. A row of nothing but -inf gives zeros."""
    empty = scores.isneginf().all(-1, keepdim=True)
    if not empty.any():
        return scores.softmax(-1)
    return scores.where(~empty, 0).softmax(-1).where(~empty, 0)


def kept_entries(stream: Stream, shape: tuple[int, ...], pattern: str) -> Tensor:
    """True for the entries that count. Every row keeps its last one."""
    *rows, width = shape
    if pattern == "leading":
        # Whole tiles with nothing in them come first, and the running maximum stays at -inf.
        most = stream.chance(0.5, (*rows, 1)) * (width - 3) + 3
        kept = torch.arange(width) >= width - 1 - stream.integers(width, (*rows, 1)) % most.clamp_min(1)
    else:
        kept = stream.chance(0.7, shape)
    kept[..., -1] = True
    return kept


def finite_entries(case: CaseSettings, shape: tuple[int, ...]) -> Tensor:
    if case.infinities == "none":
        return torch.ones(shape, dtype=torch.bool)
    return kept_entries(case.stream("finite"), shape, case.infinities)


def logits(case: CaseSettings, shape: tuple[int, ...]) -> Data:
    def edit(values: Tensor, stream: Stream) -> Tensor:
        return (values * 2).add(case.shift).where(finite_entries(case, shape), -math.inf)

    return Data(shape, edit=edit, expandable=case.infinities == "none")


def shift_out_of_range(case: CaseSettings) -> str | None:
    if abs(case.shift) > torch.finfo(case.dtype).max * 0.75:
        return f"a shift of {case.shift:g} leaves the range of {case.dtype}"
    return None
