"""How far rounding can move the scores of a sparse indexer."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import reduced_modes

# A score may be off by this many unit roundoffs of the root sum of squares of all that was rounded.
# With one head, that is the worst case. With many, two keys that it cannot swap are about 7 sigma apart.
_REACH = 2.0
_FLOAT32_UNIT = 2.0**-24
_TF32_UNIT = 2.0**-10
_FLOAT16_STEP = 2.0**-24
_FLUSHED = 2.0**-100


def score_slack(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    """[tokens, keys]. Each step may round to the dtype of q and k, and sums run in float32, in any order."""
    _, heads, head_dim = q.shape
    unit, step = _precision(q, k)
    if "tf32" in reduced_modes():
        unit = max(unit, _TF32_UNIT)
    unit += _FLOAT32_UNIT * (head_dim + heads) / 4

    dots, term_squares = q @ k.T, q.square() @ k.square().T
    # A head whose product is clearly negative adds exactly nothing, however it is rounded.
    term_squares *= (dots > 0) | (dots.square() < term_squares * (2 * _REACH * unit) ** 2)
    dots.relu_()
    scores = weights[:, None] @ dots
    # What is rounded: the terms of q·k; then q·k, the weight and their product; then the score.
    squares = weights.square()[:, None] @ term_squares.addcmul_(dots, dots, value=3) + scores.square()
    underflow = step * (math.sqrt(head_dim) * weights.abs().sum(1, keepdim=True) + heads)
    return _REACH * unit * squares[:, 0].sqrt() + underflow


def _precision(*operands: Tensor) -> tuple[float, float]:
    """The largest unit roundoff and underflow among the dtypes that hold these float64 values exactly."""

    def fit(dtype: torch.dtype) -> bool:
        return all(torch.equal(each.to(dtype).double(), each) for each in operands)

    dtypes = [torch.float32, *filter(fit, (torch.float16, torch.bfloat16))]
    return torch.finfo(dtypes[-1]).eps / 2, _FLOAT16_STEP if torch.float16 in dtypes else _FLUSHED
