from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Op, Stream

from . import _logits
from ._scores import shift_out_of_range

op = Op(
    "token_bitmask",
    family="sampling",
    shapes=_logits.SHAPES,
    params={"allowed": Choice(("half", "few", "most", "words", "rows"), "half"), **_logits.PARAMS},
    outputs=("logits",),
    updates=("logits",),
    nonfinite=("logits",),
    exact=lambda case: True,
    rowwise=("logits", "bitmask"),
)
op.constraint(shift_out_of_range)

_ALL = (1 << 32) - 1
# Kernels take short cuts for some of these, and the sign bit trips others.
_SPECIAL_WORDS = (0, _ALL, 1 << 31, _ALL >> 1, 1, _ALL - 1, 0xFFFF, 0xFFFF0000)


def _words(stream: Stream, shape: tuple[int, int], allowed: str) -> Tensor:
    """The bits past the vocabulary's end are as random as the others."""
    words = stream.integers(1 << 32, shape)
    if allowed in ("few", "most"):
        words = (1 << words % 32) * stream.chance(0.25, shape) ^ (_ALL if allowed == "most" else 0)
    elif allowed == "words":
        words = torch.tensor(_SPECIAL_WORDS)[words % len(_SPECIAL_WORDS)]
    elif allowed == "rows":
        words[0::3], words[2::3] = _ALL, 0
    return words - (words >> 31 << 32)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (case.batch, -(-case.vocab // 32))
    return {
        "logits": _logits.logits(case),
        "bitmask": Built(shape, lambda stream: _words(stream, shape, case.allowed), dtype=torch.int32),
    }


@op.reference
def token_bitmask(logits: Tensor, bitmask: Tensor) -> Tensor:
    tokens = torch.arange(logits.shape[1])
    return logits.where((bitmask[:, tokens // 32] >> tokens % 32) & 1 == 1, -math.inf)
