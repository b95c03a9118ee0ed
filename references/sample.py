from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Op, Real

from . import _logits
from ._sample_judge import wrong_draws
from ._scores import shift_out_of_range

op = Op(
    "sample",
    family="sampling",
    shapes=_logits.SHAPES,
    params={"temperature": _logits.PerRow(Real(1.0, minimum=0, maximum=1e4)), **_logits.PARAMS},
    outputs=("ids",),
    output_dtypes=lambda case: {"ids": torch.int64},
    rowwise=("logits", "temperature"),
)
op.constraint(shift_out_of_range)

_TEMPERATURES = (0.0, 0.3, 0.7, 1.0, 2.0)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "logits": _logits.logits(case),
        "temperature": _logits.per_row(case.batch, case.temperature, _TEMPERATURES),
        "seed": int(case.stream("seed").integers(2**31, ())),
    }


@op.reference
def sample(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    chances = (logits / temperature.where(temperature > 0, 1)[:, None]).softmax(-1)
    uniform = torch.rand(len(logits), 1, dtype=logits.dtype, generator=torch.Generator().manual_seed(seed))
    heads = chances.cumsum(-1)
    drawn = (heads <= uniform * heads[:, -1:]).sum(-1)
    return drawn.where(temperature > 0, logits.argmax(-1))


op.judge(instead_of=["ids"], draws=8)(wrong_draws)
