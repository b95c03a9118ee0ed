from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Flag, Integer, Op, Real, Rows, Size, in_float32

from . import _routing_inputs
from ._routing import choose, weigh
from ._routing_judge import wrong_choice
from ._scores import SHIFT, shift_out_of_range
from .rounding import routing as rounding
from .rounding.substitution import with_steps

op = Op(
    "moe_route",
    family="experts",
    shapes={
        "tokens": Rows(),
        "experts": Size(longest=2051, common=(32, 60, 128, 160, 384, 512)),
        "k": Size(at_most="experts", longest=64, common=(6, 10, 22)),
    },
    params={
        "score": Choice(("sigmoid", "softmax")),
        "bias": _routing_inputs.BIAS,
        "groups": Integer(minimum=1),
        "top_groups": Integer(minimum=1),
        "renormalize": Flag(),
        "factor": Real(1.0, minimum=2**-10, maximum=2**10),
        "logits": _routing_inputs.LOGITS,
        "shift": SHIFT,
        "nan_rows": Flag(),
    },
    outputs=("weights", "ids"),
    output_dtypes=lambda case: {"weights": torch.float32},
    rowwise=("logits",),
)
# Far more than rounding, and far less than a denominator's epsilon does to faint scores.
_SUM_TOLERANCE = 2.0**-10


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "logits": _routing_inputs.logits(case),
        "k": case.k,
        "score": case.score,
        "bias": _routing_inputs.bias(case),
        "groups": case.groups,
        "top_groups": case.top_groups,
        "renormalize": case.renormalize,
        "factor": case.factor,
    }


@op.constraint
def objection(case: CaseSettings) -> str | None:
    if (case.groups is None) != (case.top_groups is None):
        return "groups and top_groups go together"
    if case.groups:
        size, rest = divmod(case.experts, case.groups)
        if rest or size < 2:
            return "groups must divide the experts, with at least 2 in each"
        if case.top_groups > case.groups:
            return "top_groups cannot exceed groups"
        if case.k > case.top_groups * size:
            return f"the best {case.top_groups} groups have fewer than k experts"
    if case.logits == "faint" and (case.score != "sigmoid" or case.shift):
        return "faint logits are for sigmoid scores with no shift"
    return shift_out_of_range(case)


@op.reference
def moe_route(
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    renormalize: bool = False,
    factor: float = 1.0,
    chosen: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    with in_float32():
        ids = choose(logits, k, score, bias, groups, top_groups) if chosen is None else chosen
        return weigh(logits, ids, score, renormalize) * factor, ids


op.rounding(with_steps(moe_route, weigh=rounding.weigh))


@op.judged
def weighed_rows(
    logits: Tensor, score: str, renormalize: bool, chosen: Tensor | None = None, **arguments: Any
) -> dict[str, Tensor]:
    real = ~logits[:, :1].isnan()
    if renormalize and chosen is not None:
        real &= ~_routing_inputs.has_next_to_nothing(logits, chosen, score)
    return {"weights": real}


@op.judge(instead_of=["ids"])
def chooses_the_best(
    outputs: Mapping[str, Tensor],
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None,
    groups: int | None,
    top_groups: int | None,
    renormalize: bool,
    factor: float,
) -> str | None:
    real, merits = ~logits[:, 0].isnan(), rounding.merit_bounds(logits, score, bias, renormalize)
    ids = outputs["ids"].long()
    if wrong := wrong_choice(ids, real, merits, groups or 1, top_groups or 1, bias is not None):
        return wrong
    # Small scores have wide limits, but their errors leave the sum alone.
    sums = outputs["weights"].sum(-1)
    weighed = weighed_rows(logits, score, renormalize, ids.where(real[:, None], 0))["weights"][:, 0]
    if renormalize and (off := weighed & ((sums / factor - 1).abs() > _SUM_TOLERANCE)).any():
        row = int(off.nonzero()[0])
        return f"weights: row {row} adds up to {float(sums[row]):.6g}, expected {factor:g}"
    return None


@op.choice
def experts(outputs: Mapping[str, Tensor], logits: Tensor, **arguments: Any) -> Tensor:
    # A row of NaN may have any ids.
    return outputs["ids"].long().where(~logits[:, :1].isnan(), 0)
