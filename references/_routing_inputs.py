"""A router's logits and bias."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Stream

from ._routing import FAINT_LOGIT, choose, scores

LOGITS = Choice(("spread", "tied", "faint"), "spread")
BIAS = Choice(("none", "balancing", "zero", "negative", "raised", "wide"), "none")

_BIAS_MEANS = {"negative": -3.0, "raised": 12.0}
# Where the chosen scores would add up to less than this, no logit stays further down than `_DEPTH`.
_LEAST_SUM, _DEPTH = 2.0**-13, 6.0


def _bias_values(case: CaseSettings, stream: Stream) -> Tensor:
    if case.bias == "zero":
        return torch.zeros(case.experts)
    values = stream.normal((case.experts,))
    if case.logits == "tied":
        values = values.round()
    # About as far apart as the best scores are, so that both have a say.
    spread = 2.0 if case.bias == "wide" else 1 / 8 if case.score == "sigmoid" else 1 / 16
    return values * spread + _BIAS_MEANS.get(case.bias, 0.0)


def bias(case: CaseSettings) -> Built | None:
    if case.bias == "none":
        return None
    return Built((case.experts,), lambda stream: _bias_values(case, stream), dtype=torch.float32)


def _divisible(case: CaseSettings, logits: Tensor) -> Tensor:
    """Raises the lowest logits of each row whose chosen scores would add up to next to nothing."""
    stored = logits.to(case.dtype).double()
    added = None if case.bias == "none" else _bias_values(case, case.stream("bias"))
    ids = choose(stored, case.k, case.score, added, case.groups, case.top_groups)
    enough = scores(stored, case.score).gather(1, ids).sum(-1, keepdim=True) >= _LEAST_SUM
    top = stored.amax(-1, keepdim=True) if case.score == "softmax" else stored.new_zeros(())
    return stored.where(enough, stored.maximum(top - _DEPTH))


def has_next_to_nothing(logits: Tensor, ids: Tensor, score: str) -> Tensor:
    """Where merits tie, a kernel may choose other experts than `_divisible` saw, and have no sum."""
    is_tiny = scores(logits, score).gather(1, ids).sum(-1, keepdim=True) < _LEAST_SUM / 2
    return is_tiny & (logits.amax(-1, keepdim=True) >= FAINT_LOGIT) if score == "sigmoid" else is_tiny


def logits(case: CaseSettings) -> Data:
    def edit(values: Tensor, stream: Stream) -> Tensor:
        if case.logits == "faint":
            # Scores from 1e-10 to 4e-8.
            values = values.clamp(-3, 3) + (FAINT_LOGIT - 4)
        else:
            values = (values.round() if case.logits == "tied" else values * 2) + case.shift
            values = _divisible(case, values) if case.renormalize else values
        if case.nan_rows:
            values[1::3] = math.nan
        return values

    return Data((case.tokens, case.experts), edit=edit)
