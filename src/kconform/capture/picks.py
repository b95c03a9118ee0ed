"""Which slices of a large call are judged."""

from __future__ import annotations

import bisect
import math
import random
from collections.abc import Mapping, Sequence
from functools import lru_cache

from kconform.capture.axes import Labels

Labelled = tuple[tuple[int, ...], Labels]
"""A tensor's shape, and the label of each axis."""

# The first slice, the last, and two from between.
_FEWEST = 4


def lengths_of(tensors: Sequence[Labelled]) -> dict[str, int]:
    """Of each label on whose length the tensors agree, but for those that broadcast."""
    seen: dict[str, set[int]] = {}
    for shape, labels in tensors:
        for size, label in zip(shape, labels, strict=True):
            if label and size != 1:
                seen.setdefault(label, set()).add(size)
    return {label: min(sizes) for label, sizes in seen.items() if len(sizes) == 1}


def fitting(shape: Sequence[int], labels: Labels, lengths: Mapping[str, int]) -> Labels:
    pairs = zip(shape, labels, strict=True)
    return tuple(label if label and lengths.get(label) == size else None for size, label in pairs)


@lru_cache(maxsize=1024)
def most_slices(tensors: tuple[Labelled, ...], budget: int) -> tuple[int, int]:
    """How many slices each labelled axis may keep, and the elements that then remain."""

    def elements(most: int) -> int:
        return sum(
            math.prod(min(size, most) if label else size for size, label in zip(*each, strict=True))
            for each in tensors
        )

    longest = max((size for shape, _ in tensors for size in shape), default=0)
    counts = range(_FEWEST, max(longest, _FEWEST) + 1)
    most = counts[max(0, bisect.bisect_right(counts, budget, key=elements) - 1)]
    return most, elements(most)


def picked(length: int, count: int, seed: int) -> list[int]:
    """Four runs: both ends, where loops go wrong, and two that lie elsewhere in each call."""
    run, last = count // 4, count - 3 * (count // 4)
    # Not the module's generator, which is the script's.
    chance = random.Random(seed)
    first, second = sorted(chance.randint(0, length - count) for _ in range(2))
    starts = (0, run + first, 2 * run + second)
    return [*(start + step for start in starts for step in range(run)), *range(length - last, length)]
