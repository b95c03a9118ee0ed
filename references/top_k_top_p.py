from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Integer, Op, Real

from . import _logits
from ._filter_judge import wrong_filter
from ._logits import PerRow, per_row
from ._scores import shift_out_of_range

op = Op(
    "top_k_top_p",
    family="sampling",
    shapes=_logits.SHAPES,
    params={
        "top_k": PerRow(Integer(minimum=1)),
        "top_p": PerRow(Real(minimum=1e-30, maximum=1)),
        "min_p": PerRow(Real(minimum=0, maximum=1)),
        **_logits.PARAMS,
    },
    overwrites=("logits",),
    nonfinite=("y",),
    rowwise=("logits", "top_k", "top_p", "min_p"),
)
op.constraint(shift_out_of_range)

_TOP_PS = (1e-8, 0.1, 0.5, 0.8, 0.9, 0.95, 0.99, 1.0)
_MIN_PS = (0.0, 1e-4, 0.003, 0.02, 0.05, 0.3, 1.0)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    vocab = case.vocab
    ks = [max(1, min(k, vocab)) for k in (1, 2, 5, 20, vocab // 8, vocab // 2, vocab - 1, vocab)]
    # A larger k stands for the whole vocabulary, so that one entry can have many sizes.
    k = min(case.top_k, vocab) if isinstance(case.top_k, int) else case.top_k
    return {
        "logits": _logits.logits(case),
        "top_k": per_row(case.batch, k, ks, torch.int32),
        "top_p": per_row(case.batch, case.top_p, _TOP_PS),
        "min_p": per_row(case.batch, case.min_p, _MIN_PS),
    }


@op.reference
def top_k_top_p(
    logits: Tensor, top_k: Tensor | None = None, top_p: Tensor | None = None, min_p: Tensor | None = None
) -> Tensor:
    ranked, tokens = logits.sort(descending=True, stable=True)
    if top_k is not None:
        ranked = ranked.where(torch.arange(logits.shape[1]) < top_k[:, None], -math.inf)
    if top_p is not None:
        chances = ranked.softmax(-1)
        ranked = ranked.where(chances.cumsum(-1) - chances < top_p[:, None], -math.inf)
    if min_p is not None:
        chances = ranked.softmax(-1)
        ranked = ranked.where(chances >= min_p[:, None] * chances[:, :1], -math.inf)
    return logits.scatter(1, tokens, ranked)


op.judge(instead_of=["y"])(wrong_filter)
