from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, Built, CaseSettings, Data, Op, Rows, Size, Stream

from . import _dispatch
from ._combine import add_up, weighted
from .rounding import combine as rounding
from .rounding.substitution import with_steps

op = Op(
    "moe_unpermute",
    family="experts",
    shapes={"tokens": Rows(), "hidden": Size(longest=33000), "k": Size(longest=64, common=(6, 10))},
    params={"weights": _dispatch.WEIGHTS, **_dispatch.PADDING_PARAMS},
    differentiable=("rows", "weights"),
    scratch=lambda case: case.tokens * case.k * case.hidden,
    batch=Batch(("index", "weights", "y")),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    def index(stream: Stream) -> Tensor:
        # As moe_permute leaves them: the kept copies fill the first rows.
        kept = _dispatch.kept_slots(case)
        return torch.full(kept.shape, -1).masked_scatter(kept, stream.permutation(int(kept.sum())))

    slots = case.tokens * case.k
    edit = _dispatch.nan_where_unused(case, lambda kept: torch.arange(slots)[:, None] < kept.sum())
    return {
        "rows": Data((slots, case.hidden), edit=edit, expandable=not case.nan_padding),
        "index": Built((case.tokens, case.k), index, dtype=torch.int64, expandable=False),
        "weights": _dispatch.weights(case),
    }


op.constraint(_dispatch.nothing_to_poison)


@op.reference
def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    kept = index >= 0
    return add_up(weighted(rows[index].where(kept[..., None], 0), weights.where(kept, 0)))


op.rounding(with_steps(moe_unpermute, add_up=rounding.add_up, weighted=rounding.weighted))
