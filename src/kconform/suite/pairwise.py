"""Covering every pair of values of any two axes in few rows."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence

Row = tuple[int, ...]
_Pair = tuple[int, int, int, int]
_Unmet = dict[tuple[int, int], list[int]]
"""For two axes and each value of the first, a bit for each value of the second that it has yet to meet."""
# How many rows are tried for a pair before it is taken to be impossible.
_ATTEMPTS = 2000


def pairwise_rows(
    lengths: Sequence[int],
    allowed: Callable[[Row], bool],
    hopeless: Callable[[Mapping[int, int]], bool] = lambda pair: False,
) -> Iterator[Row]:
    """Rows of one index per axis. Greedy and deterministic: the same axes always give the same rows.

    `hopeless` saves the search for a pair, given as axis to index, that no allowed row holds.
    """
    free = sorted(
        (axis for axis, length in enumerate(lengths) if length > 1), key=lambda axis: -lengths[axis]
    )
    if len(free) < 2:
        yield from filter(allowed, itertools.product(*map(range, lengths)))
        return
    unmet = {(a, b): [(1 << lengths[b]) - 1] * lengths[a] for a, b in itertools.permutations(free, 2)}
    for first, second in itertools.combinations(free, 2):
        for a, b in itertools.product(range(lengths[first]), range(lengths[second])):
            if not unmet[first, second][a] >> b & 1 or hopeless({first: a, second: b}):
                continue
            row = next(filter(allowed, _rows_holding((first, a, second, b), lengths, free, unmet)), None)
            if row is not None:
                for (axis, other), values in unmet.items():
                    values[row[axis]] &= ~(1 << row[other])
                yield row


def _rows_holding(pair: _Pair, lengths: Sequence[int], free: list[int], unmet: _Unmet) -> Iterator[Row]:
    """The row that covers the most new pairs, then the others, nearest first."""
    chosen = {pair[0]: pair[1], pair[2]: pair[3]}
    others = [axis for axis in free if axis not in chosen]
    for axis in others:
        # Item n has a bit for each value that would cover n new pairs or more.
        covering = [(1 << lengths[axis]) - 1]
        for other, taken in chosen.items():
            new = [0, *(values & unmet[other, axis][taken] for values in covering)]
            covering = [a | b for a, b in zip([*covering, 0], new, strict=True) if a | b]
        # Ties are broken differently from row to row, or all would settle on the first values.
        start = (zlib.crc32(repr((pair, axis)).encode()) >> 8) % lengths[axis]
        best = covering[-1] >> start << start or covering[-1]
        chosen[axis] = (best & -best).bit_length() - 1

    changes = (
        dict(zip(axes, values, strict=True))
        for count in range(len(others) + 1)
        for axes in itertools.combinations(others, count)
        for values in itertools.product(*([v for v in range(lengths[a]) if v != chosen[a]] for a in axes))
    )
    for change in itertools.islice(changes, _ATTEMPTS):
        yield tuple(change.get(axis, chosen.get(axis, 0)) for axis in range(len(lengths)))
