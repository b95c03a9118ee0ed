"""Whether a router's choice is one that float32 arithmetic could have made."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .rounding.routing import Bounds


def wrong_choice(
    ids: Tensor, judged: Tensor, merits: Bounds, groups: int, top_groups: int, biased: bool
) -> str | None:
    """What is wrong with the first of the `judged` rows that has a fault."""
    experts = merits.low.shape[1]
    inside = ids.clamp(0, experts - 1)
    taken = torch.zeros_like(merits.low, dtype=torch.bool).scatter(1, inside, True)
    # The experts that are left out, and surely better than the worst one taken.
    better = ~taken & (merits.low > merits.high.gather(1, inside).amin(-1, keepdim=True))
    used, spoilt = (each.unflatten(1, (groups, -1)).any(-1) for each in (taken, better))
    faults = {
        f"an id is outside 0 to {experts - 1}": (ids != inside).any(-1),
        "an expert is chosen twice": taken.sum(-1) < ids.shape[1],
        f"the experts come from more than {top_groups} groups": used.sum(-1) > top_groups,
    }
    left_out = spoilt.any(-1)
    if top_groups < groups:
        of_groups = merits.of_groups(groups, biased)
        wrong_group = ~_can_be_best(of_groups, top_groups, used, torch.ones_like(used))
        faults[f"an expert's group is not among the best {top_groups}"] = wrong_group
        left_out = ~_can_be_best(of_groups, top_groups, used, ~spoilt)
    faults["a better expert is left out"] = left_out

    for fault, rows in faults.items():
        if wrong := (rows & judged).nonzero()[:, 0].tolist():
            got = ids[wrong[0]].tolist()
            return f"ids: {fault}, in {len(wrong)} of {len(ids)} rows; row {wrong[0]} has {got}"
    return None


def _can_be_best(merits: Bounds, count: int, needed: Tensor, allowed: Tensor) -> Tensor:
    """For each row, whether the best `count` groups could include all `needed` and only `allowed` ones."""
    # The highest line that all of them could reach. Whatever is surely above it must be among them.
    line = merits.high.where(allowed, -math.inf).topk(count).values[:, -1:]
    line = line.minimum(merits.high.where(needed, math.inf).amin(-1, keepdim=True))
    certain = needed | (merits.low > line)
    return (allowed | ~certain).all(-1) & (certain.sum(-1) <= count)
