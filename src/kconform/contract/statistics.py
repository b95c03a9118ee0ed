"""A test for the judges of random ops."""

from __future__ import annotations

import math

import torch

FALSE_ALARM_RATE = 1e-10
"""Of one test, so that a judge may make ten and stay under 1e-9 for a case."""


def implausible_counts(
    counts: torch.Tensor,
    trials: torch.Tensor | int,
    chances: torch.Tensor | float,
    rate: float = FALSE_ALARM_RATE,
) -> torch.Tensor:
    """True where an event came up too often or too seldom in that many independent trials.

    If every event has its stated chance, the probability of any True is at most `rate`. That is
    Chernoff's bound, which also holds for rare events, where a chi-squared test does not. Where the
    trials of an event have different chances, give their mean.
    """
    trials, chance = (torch.as_tensor(each, dtype=torch.float64) for each in (trials, chances))
    seen = counts.double() / trials
    divergence = sum(
        torch.xlogy(share, share) - torch.xlogy(share, due)
        for share, due in ((seen, chance), (1 - seen, 1 - chance))
    )
    surprise = (torch.as_tensor(divergence) * trials).where(trials > 0, 0)
    return ~(surprise <= math.log(2 * max(1, counts.numel()) / rate))
