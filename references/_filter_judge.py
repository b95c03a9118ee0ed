"""Judging which tokens top-k, top-p and min-p kept. Whatever ties or float32 rounding allow passes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from ._scores import ROUNDABLE_LOGIT

_UNIT = 2.0**-24
# This far below the largest logit, float32 probabilities are subnormal, and may all be zero.
_UNDERFLOW = 70.0


def wrong_filter(
    outputs: Mapping[str, Tensor],
    logits: Tensor,
    top_k: Tensor | None,
    top_p: Tensor | None,
    min_p: Tensor | None,
) -> str | None:
    y = outputs["y"]
    kept = ~y.isneginf()
    if (changed := kept & (y != logits)).any():
        row, token = changed.nonzero()[0].tolist()
        return (
            f"y: {int(changed.sum())} of {y.numel()} elements are neither the logit nor -inf; "
            f"at [{row}, {token}] got {float(y[row, token]):.9g}, "
            f"and the logit is {float(logits[row, token]):.9g}"
        )

    ranked = logits.sort(descending=True).values
    fewest, most = _counts(ranked, top_k, top_p, min_p)
    count = kept.sum(-1, keepdim=True)
    if (off := (count < fewest) | (count > most)).any():
        row = int(off.nonzero()[0, 0])
        low, high = int(fewest[row]), int(most[row])
        asked = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
        filters = ", ".join(
            f"{name} {float(each[row]):g}" for name, each in asked.items() if each is not None
        )
        return (
            f"y: {int(off.sum())} of {len(y)} rows keep a wrong number of tokens; row {row} keeps "
            f"{int(count[row])}, expected {low if low == high else f'{low} to {high}'} "
            f"({filters or 'no filter'})"
        )

    lowest, highest = logits.where(kept, math.inf).min(-1), logits.where(~kept, -math.inf).max(-1)
    # The lowest logit that may stay while the highest dropped one goes.
    limit = highest.values[:, None]
    if top_p is not None:
        limit = _tied_from(limit, ranked[:, :1]).maximum(ranked.gather(1, most - 1).minimum(limit))
    if (off := lowest.values < limit[:, 0]).any():
        row = int(off.nonzero()[0])
        return (
            f"y: {int(off.sum())} of {len(y)} rows keep the wrong tokens; row {row} keeps token "
            f"{int(lowest.indices[row])} with logit {float(lowest.values[row]):.9g}, and drops token "
            f"{int(highest.indices[row])} with {float(highest.values[row]):.9g}"
        )
    return None


def _blur(logits: Tensor, top: Tensor) -> Tensor:
    """The relative error of these logits' probabilities in float32."""
    return _UNIT * (16 + 4 * (top - logits).clamp(max=_UNDERFLOW) + 4 * top.abs().clamp(max=ROUNDABLE_LOGIT))


def _tied_from(logits: Tensor, top: Tensor) -> Tensor:
    """The least logits that may have the same float32 probabilities as these."""
    return (logits - _blur(logits, top)).where(top - logits < _UNDERFLOW, -math.inf)


def _counts(
    ranked: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The fewest and the most finite logits that each row may keep."""

    def reaching(least: Tensor) -> Tensor:
        return (ranked >= least).sum(-1, keepdim=True)

    top = ranked[:, :1]
    fewest = most = ranked.isfinite().sum(-1, keepdim=True)
    if top_k is not None:
        fewest = fewest.minimum(top_k[:, None])
        most = reaching(ranked.gather(1, fewest - 1))
    if top_p is not None:
        weights = (ranked - top).exp().where(torch.arange(ranked.shape[1]) < most, 0)
        heads = weights.cumsum(-1)
        # The tied tokens that top-k kept count in the whole.
        least_whole, whole = heads.gather(1, fewest - 1), heads[:, -1:]
        # Each term of a running sum may lose half a unit of the sum, but no more than itself.
        errors = weights * _blur(ranked, top) + weights.minimum(_UNIT * whole)
        margin = errors.sum(-1, keepdim=True)
        shortest = (heads < top_p[:, None] * least_whole - margin).sum(-1, keepdim=True) + 1
        longest = ((heads < top_p[:, None] * whole + margin).sum(-1, keepdim=True) + 1).minimum(most)
        fewest = fewest.minimum(shortest)
        most = most.minimum(reaching(_tied_from(ranked.gather(1, longest - 1), top)))
    if min_p is not None:
        edge = top + min_p[:, None].log()
        fewest = fewest.minimum(reaching((edge + _blur(edge, top)).minimum(top)))
        most = most.minimum(reaching(edge - _blur(edge, top)))
    return fewest, most
