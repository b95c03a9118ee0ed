from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Built,
    CaseSettings,
    Choice,
    Integer,
    Op,
    Real,
    Rows,
    Size,
    Stream,
    in_float32,
)

from . import _scores
from .rounding import cross_entropy as rounding

op = Op(
    "cross_entropy",
    family="logits",
    shapes={"tokens": Rows(), "vocab": Size(common=(1024, 4096))},
    params={
        "ignored": Choice(("none", "some", "all"), "none"),
        "ignore_index": Integer(-100),
        "label_smoothing": Real(0.0, minimum=0, maximum=1),
        "infinities": _scores.INFINITIES,
        "shift": _scores.SHIFT,
    },
    outputs=("loss",),
    output_dtypes=lambda case: {"loss": torch.float32},
    differentiable=("logits",),
    rowwise=("logits", "target"),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (case.tokens, case.vocab)

    def targets(stream: Stream) -> Tensor:
        chosen = stream.integers(case.vocab, shape[:1])
        chosen[0::5], chosen[2::5] = case.vocab - 1, 0
        finite = _scores.finite_entries(case, shape).gather(1, chosen[:, None])[:, 0]
        chosen = chosen.where(finite, case.vocab - 1)
        if case.ignored != "none":
            chosen[slice(1, None, 3) if case.ignored == "some" else slice(None)] = case.ignore_index
        return chosen

    return {
        "logits": _scores.logits(case, shape),
        "target": Built(shape[:1], targets, dtype=torch.int64, expandable=case.infinities == "none"),
        "ignore_index": case.ignore_index,
        "label_smoothing": case.label_smoothing,
    }


@op.constraint
def finite_loss(case: CaseSettings) -> str | None:
    if case.label_smoothing and case.infinities != "none":
        return "with label smoothing, an infinite logit makes the loss infinite"
    return _scores.shift_out_of_range(case)


@op.reference
def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    counted = target != ignore_index
    with in_float32():
        log_probabilities = logits.log_softmax(-1)
        loss = -log_probabilities.gather(1, target.where(counted, 0)[:, None])[:, 0]
        if label_smoothing:
            loss = loss * (1 - label_smoothing) - log_probabilities.mean(-1) * label_smoothing
    return loss.where(counted, 0)


op.rounding(rounding.cross_entropy)
