from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Integer, Op, Real, Size

from . import _loss_inputs
from .rounding import linear_cross_entropy as rounding

op = Op(
    "linear_cross_entropy",
    family="training",
    shapes={
        "tokens": Size(common=(128, 1024)),
        "hidden": Size(common=(4096,)),
        "vocab": Size(common=(1024,)),
    },
    params={
        "ignored": _loss_inputs.IGNORED,
        "ignore_index": Integer(-100, minimum=-(2**31), maximum=2**31 - 1),
        "softcap": Real(minimum=0.5, maximum=100),
        # The logits' standard deviation and their mean.
        "spread": Real(2.0, minimum=0, maximum=32),
        "shift": Real(0.0, minimum=-256, maximum=256),
        # The classes at the vocabulary's ends and likely splits get no extra probability.
        "plain": Flag(),
    },
    outputs=("loss",),
    output_dtypes=lambda case: {"loss": torch.float32},
    differentiable=("x", "weight"),
    scratch=lambda case: case.tokens * case.vocab,
)


@op.constraint
def has_a_finite_loss(case: CaseSettings) -> str | None:
    if case.vocab == 1 and case.ignore_index == 0:
        return "with the only class ignored, no row counts"
    if case.dtype == torch.float16 and case.profile.upstream_exponent > 0 and case.spread > 8:
        return "with a spread over 8, huge gradients leave float16's range"
    return None


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    x, weight = _loss_inputs.factors(case)
    return {
        "x": x,
        "weight": weight,
        "target": _loss_inputs.target(case),
        "ignore_index": case.ignore_index,
        "softcap": case.softcap,
    }


@op.reference
def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int = -100, softcap: float | None = None
) -> Tensor:
    counted = target != ignore_index
    logits = x[counted] @ weight.T
    if softcap is not None:
        logits = softcap * (logits / softcap).tanh()
    return -logits.log_softmax(-1).gather(1, target[counted, None]).mean()


op.rounding(rounding.linear_cross_entropy)
