from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Op, Real, Stream

from . import _logits
from ._scores import shift_out_of_range

op = Op(
    "repetition_penalty",
    family="sampling",
    shapes=_logits.SHAPES,
    params={
        "penalty": _logits.PerRow(Real(1.3, minimum=2**-6, maximum=2**6)),
        "seen": Choice(("half", "few", "rows"), "half"),
        **_logits.PARAMS,
    },
    outputs=("logits",),
    updates=("logits",),
    nonfinite=("logits",),
    rowwise=("logits", "seen", "penalty"),
)
op.constraint(shift_out_of_range)

_PENALTIES = (1.0, 1.05, 1.2, 1.5, 1.9, 0.6, 0.9)


def _seen(stream: Stream, shape: tuple[int, int], pattern: str) -> Tensor:
    seen = stream.chance(1 / 64 if pattern == "few" else 0.5, shape)
    seen[0::2, -1] = seen[1::2, 0] = True
    if pattern == "rows":
        seen[0::3], seen[1::3] = False, True
    return seen


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (case.batch, case.vocab)
    return {
        "logits": _logits.logits(case),
        "seen": Built(shape, lambda stream: _seen(stream, shape, case.seen), dtype=torch.bool),
        "penalty": _logits.per_row(case.batch, case.penalty, _PENALTIES),
    }


@op.reference
def repetition_penalty(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    penalised = torch.where(logits > 0, logits / penalty[:, None], logits * penalty[:, None])
    return penalised.where(seen, logits)


@op.judge()
def leaves_the_rest(outputs: Mapping[str, Tensor], logits: Tensor, seen: Tensor, **rest: Any) -> str | None:
    changed = (outputs["logits"] != logits) & ~seen
    if not changed.any():
        return None
    row, token = changed.nonzero()[0].tolist()
    return (
        f"logits: {int(changed.sum())} that were not seen have changed; at [{row}, {token}] "
        f"got {float(outputs['logits'][row, token]):.9g}, expected {float(logits[row, token]):.9g}"
    )
