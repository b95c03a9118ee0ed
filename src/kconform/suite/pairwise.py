"""Covering every pair of values of any two axes in few rows."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence

Row = tuple[int, ...]
_Pair = tuple[int, int, int, int]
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
    pairs = [
        (first, a, second, b)
        for first, second in itertools.combinations(free, 2)
        for a in range(lengths[first])
        for b in range(lengths[second])
    ]
    uncovered = set(pairs)
    for pair in pairs:
        if pair not in uncovered or hopeless({pair[0]: pair[1], pair[2]: pair[3]}):
            continue
        row = next(filter(allowed, _rows_holding(pair, lengths, free, uncovered)), None)
        if row is not None:
            uncovered -= {(a, row[a], b, row[b]) for a, b in itertools.combinations(free, 2)}
            yield row


def _rows_holding(
    pair: _Pair, lengths: Sequence[int], free: list[int], uncovered: set[_Pair]
) -> Iterator[Row]:
    """The row that covers the most new pairs, then the others, nearest first."""
    chosen = {pair[0]: pair[1], pair[2]: pair[3]}
    others = [axis for axis in free if axis not in chosen]
    for axis in others:
        # Ties are broken differently from row to row, or all would settle on the first values.
        start = zlib.crc32(repr((pair, axis)).encode()) >> 8
        gains = {
            value: sum(
                (axis, value, other, taken) in uncovered or (other, taken, axis, value) in uncovered
                for other, taken in chosen.items()
            )
            for value in ((start + step) % lengths[axis] for step in range(lengths[axis]))
        }
        chosen[axis] = max(gains, key=gains.__getitem__)

    changes = (
        dict(zip(axes, values, strict=True))
        for count in range(len(others) + 1)
        for axes in itertools.combinations(others, count)
        for values in itertools.product(*([v for v in range(lengths[a]) if v != chosen[a]] for a in axes))
    )
    for change in itertools.islice(changes, _ATTEMPTS):
        yield tuple(change.get(axis, chosen.get(axis, 0)) for axis in range(len(lengths)))
