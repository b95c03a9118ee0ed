"""Judging a sampler: its support exactly, then its fit, its tail and the independence of its draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kconform.contract import implausible_counts

from ._independence import dependence

# Independence is judged on this many of each seed's rows.
_MOST_ROWS = 1 << 14


@dataclass(frozen=True)
class _Weights:
    """The least and the most that rounding lets each token weigh."""

    low: Tensor
    high: Tensor

    def chances(self, total: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The bounds on the chance of each set of tokens that `total` sums over."""
        low, high = total(self.low), total(self.high)
        rest_low = (self.low.sum(-1, keepdim=True) - low).clamp(min=0)
        rest_high = (self.high.sum(-1, keepdim=True) - high).clamp(min=0)
        least = (low / (low + rest_high)).nan_to_num(0.0)
        return least * (1 - 1e-9), (high / (high + rest_low)).nan_to_num(1.0)


def wrong_draws(
    outputs: Mapping[str, Tensor],
    logits: Tensor,
    temperature: Tensor,
    dtypes: Mapping[str, torch.dtype],
    **rest: Any,
) -> str | None:
    if not len(logits):
        return None
    ids = outputs["ids"].long().unflatten(1, (-1, len(logits)))  # seeds, copies, rows
    if objection := _outside_the_support(ids, logits, temperature):
        return objection
    drawn = temperature > 0
    if not drawn.any():
        return None
    scaled = logits / temperature.where(drawn, 1)[:, None]
    # The scaled logits and the probabilities may be stored in the case's dtype.
    unit = max(torch.finfo(dtypes["logits"]).eps / 2, 2.0**-21)
    blur = unit * (1 + scaled.abs().nan_to_num(posinf=0))
    top = (scaled + blur).amax(-1, keepdim=True)
    weights = _Weights((scaled - blur - top).exp(), (scaled + blur - top).exp())
    ranking = scaled.argsort(stable=True)
    return _misfit(ids, drawn, weights, ranking, temperature) or _dependent(ids, drawn, weights, ranking)


def _outside_the_support(ids: Tensor, logits: Tensor, temperature: Tensor) -> str | None:
    def first(off: Tensor, what: str) -> str:
        seed, copy, row = off.nonzero()[0].tolist()
        place = f"row {copy * len(logits) + row} gives {int(ids[seed, copy, row])}"
        return f"ids: {int(off.sum())} of {ids.numel()} draws {what}; {place}, with the seed + {seed}"

    if (off := (ids < 0) | (ids >= logits.shape[1])).any():
        return first(off, f"are not among the {logits.shape[1]} tokens")
    picked = logits[torch.arange(len(logits)), ids]
    if (off := picked.isneginf()).any():
        return first(off, "are tokens whose logit is -inf")
    if (off := (temperature == 0) & (picked < logits.amax(-1))).any():
        return first(off, "at a temperature of 0 are not a largest logit")
    return None


def _misfit(
    ids: Tensor, drawn: Tensor, weights: _Weights, ranking: Tensor, temperature: Tensor
) -> str | None:
    """Counts each token, each tail of unlikely tokens and each range of ids: by row, and in all rows."""
    by_row, vocab = ids.flatten(0, 1).T, ranking.shape[1]
    counts = torch.zeros_like(weights.low).scatter_add_(1, by_row, torch.ones(by_row.shape).double())
    rows, draws = drawn.nonzero()[:, 0], by_row.shape[1]
    sets: list[tuple[Callable[[Tensor], Tensor], Callable[[int], str]]] = [
        (
            lambda x: x.gather(1, ranking).cumsum(-1),
            lambda at: f"all but the {vocab - 1 - at} likeliest tokens",
        ),
        (lambda x: x.cumsum(-1), lambda at: f"the tokens from 0 to {at}"),
        (lambda x: x, lambda at: f"token {at}"),
    ]
    for total, name in sets:
        seen, least, most = (each[rows] for each in (total(counts), *weights.chances(total)))
        seen = torch.cat([seen.sum(0, keepdim=True), seen])
        least, most = (torch.cat([each.mean(0, keepdim=True), each]) for each in (least, most))
        trials = torch.tensor([draws * len(rows), *[draws] * len(rows)], dtype=torch.float64)[:, None]
        nearest = (seen / trials).clamp(least, most)
        off = implausible_counts(seen, trials, nearest)
        if off.any():
            # The largest miss in standard deviations.
            spread = (trials * nearest * (1 - nearest)).sqrt() + 1
            group, at = divmod(int(((seen - trials * nearest).abs() / spread).where(off, -1).argmax()), vocab)
            row, due = int(rows[group - 1]), float(trials[group, 0] * (least + most)[group, at] / 2)
            where = f"row {row}, at a temperature of {float(temperature[row]):g}" if group else "all rows"
            return (
                f"ids: the draws do not follow the distribution; in {where}, {int(seen[group, at])} of "
                f"{int(trials[group, 0])} fell on {name(at)}, expected about {due:.{_digits(due)}g}"
            )
    return None


def _digits(count: float) -> int:
    return max(2, int(math.log10(max(count, 1))) + 1)


def _dependent(ids: Tensor, drawn: Tensor, weights: _Weights, ranking: Tensor) -> str | None:
    """One uniform number for two draws shows in the first two sets, and one vector of noise in the last."""
    ids = ids[:, : max(1, _MOST_ROWS // ids.shape[2])]
    half = weights.high.sum(-1, keepdim=True) / 2
    unlikely = weights.high.gather(1, ranking).cumsum(-1) <= half
    sets = {
        "whether the token is a likely one": torch.empty_like(unlikely).scatter_(1, ranking, unlikely),
        "whether the id is a low one": weights.high.cumsum(-1) <= half,
        "whether the id is even": (torch.arange(ranking.shape[1]) % 2 == 0).expand_as(ranking),
    }
    for name, members in sets.items():
        chances = weights.chances(lambda x, members=members: (x * members).sum(-1, keepdim=True))  # type: ignore[misc]
        counted, least, most = (each.flatten().expand(ids.shape).flatten() for each in (drawn, *chances))
        if found := dependence(members[torch.arange(len(members)), ids].flatten(), counted, least, most):
            rows = ids[0].numel()
            seeds = round(found.lag / rows)
            apart = f"{abs(found.lag - seeds * rows)} rows and {seeds} seeds apart"
            return f"ids: draws that are {apart} are not independent; on {name}, {found}"
    return None
