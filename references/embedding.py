from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Flag, Integer, Op, Size, Stream

from . import _tensors
from ._moved_values import moved
from ._picks import PICKS, picks

op = Op(
    "embedding",
    family="tensor",
    # d0 to d5 are the axes of ids.
    shapes={
        **_tensors.SHAPES,
        "vocab": Size(common=(32000, 50257)),
        "hidden": Size(longest=33000, common=(768, 2880, 4096)),
    },
    params={"rank": _tensors.RANK, "padding_idx": Integer(), "picks": PICKS, "extremes": Flag()},
    dtypes=_tensors.DTYPES,
    differentiable=("weight",),
    exact=lambda case: ["y"],
    scratch=lambda case: math.prod(_tensors.shape(case)) * case.hidden,
    rowwise=("ids",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = _tensors.shape(case)

    def ids(stream: Stream) -> Tensor:
        drawn = picks(case, stream, case.vocab, (math.prod(shape),)).clone()
        if case.padding_idx is not None and case.picks not in ("first", "last"):
            # Padding, and the rows on both sides of it.
            padding = case.padding_idx % case.vocab
            drawn[3::5] = padding
            drawn[2:3], drawn[4:5] = (padding + 1) % case.vocab, (padding - 1) % case.vocab
        return drawn.view(shape)

    return {
        "ids": Built(shape, ids, dtype=torch.int64),
        "weight": moved(case, (case.vocab, case.hidden)),
        "padding_idx": case.padding_idx,
    }


@op.constraint
def fits(case: CaseSettings) -> str | None:
    if case.padding_idx is not None and not -case.vocab <= case.padding_idx < case.vocab:
        return f"padding_idx ({case.padding_idx}) is outside a table of {case.vocab} rows"
    return _tensors.misfit(case) or _tensors.uncopyable(case, len(_tensors.shape(case)) > 0)


@op.reference
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    rows = weight.index_select(0, ids.flatten()).view(*ids.shape, weight.shape[1])
    if padding_idx is None:
        return rows
    # The padding row is looked up like any other, but gets no gradient.
    return rows.where((ids != padding_idx % len(weight))[..., None], rows.detach())
