from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Op, Rows, Size, in_float32

from ._scores import ROUNDABLE_LOGIT, SHIFT, probabilities, shift_out_of_range
from .rounding.softmax import routing_probabilities
from .rounding.substitution import with_steps

op = Op(
    "moe_topk",
    family="experts",
    shapes={
        "tokens": Rows(),
        "experts": Size(longest=2051, common=(60, 128, 160, 384)),
        "k": Size(at_most="experts", longest=64, common=(6,)),
    },
    params={"renormalize": Flag(), "shift": SHIFT},
    outputs=("weights", "ids"),
    output_dtypes=lambda case: {"weights": torch.float32},
    rowwise=("logits",),
)
_UNIT = 2.0**-24
# Logits this far below the largest have a float32 probability of about nothing, and all tie.
_UNDERFLOW = 80.0


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    logits = Data((case.tokens, case.experts), edit=lambda values, stream: values * 2 + case.shift)
    return {"logits": logits, "k": case.k, "renormalize": case.renormalize}


op.constraint(shift_out_of_range)


@op.reference
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    with in_float32():
        ids = logits.topk(k).indices
        weights = probabilities(logits).gather(1, ids)
        return (weights / weights.sum(-1, keepdim=True) if renormalize else weights), ids


op.rounding(with_steps(moe_topk, probabilities=routing_probabilities))


@op.comparable
def best_first(outputs: Mapping[str, Tensor], logits: Tensor, k: int, renormalize: bool) -> dict[str, Tensor]:
    """Orders each row by its experts' true scores, and reads every valid choice as the same one."""
    ids = outputs["ids"].long()
    inside = ids.clamp(0, logits.shape[1] - 1)
    chosen, order = logits.gather(1, inside).sort(descending=True, stable=True)
    taken = torch.zeros_like(logits, dtype=torch.bool).scatter(1, inside, True)

    top = logits.amax(-1)
    best_left = logits.where(~taken, -math.inf).amax(-1)
    tippable = _UNIT * (16 + 4 * (top - chosen[:, -1]) + 2 * top.abs().clamp_max(ROUNDABLE_LOGIT))
    best = (best_left - chosen[:, -1] <= tippable) | (top - best_left > _UNDERFLOW)
    valid = best & (ids == inside).all(-1) & (taken.sum(-1) == k)
    canonical = logits.sort(descending=True, stable=True).indices[:, :k]
    return {
        "weights": outputs["weights"].gather(1, order),
        "ids": canonical.where(valid[:, None], ids.gather(1, order)),
    }
