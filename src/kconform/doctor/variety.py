"""Choosing cases that differ from each other, and cases that are like a given one."""

from __future__ import annotations

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice, zip_longest

from kconform.contract.case import Case

# Each choice is among this many cases, so that it costs less than a call.
_CANDIDATES = 32


def in_turns(series: Iterable[Iterable[Case]], rounds: int | None = None) -> Iterator[Case]:
    """One case of each series in turn, so that all have begun whenever time runs out."""
    for one_of_each in islice(zip_longest(*series), rounds):
        yield from filter(None, one_of_each)


def grouped(cases: Iterable[Case], key: Callable[[Case], str]) -> Iterable[list[Case]]:
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups.values()


def varied(cases: Iterable[Case]) -> Iterator[Case]:
    """All the cases of one op. Its entries take turns, since each was written for a condition of its own."""
    seen: set[object] = set()
    turns: Counter[str] = Counter()

    def most_novel_first(entry: list[Case]) -> Iterator[Case]:
        waiting = ((case, _traits(case) | _pairs(case)) for case in entry)
        left = list(islice(waiting, _CANDIDATES))
        while left:
            scores = [(-turns[case.dtype], len(traits - seen)) for case, traits in left]
            case, traits = left.pop(scores.index(max(scores)))
            left += islice(waiting, 1)
            seen.update(traits)
            turns[case.dtype] += 1
            yield case

    # Shuffled, and alike on every machine.
    shuffled = sorted(cases, key=lambda case: zlib.crc32(case.id.encode()))
    return in_turns(map(most_novel_first, grouped(shuffled, lambda case: case.name)))


def nearest(case: Case, among: Iterable[Case], count: int) -> list[Case]:
    traits = _traits(case)
    return heapq.nsmallest(count, among, lambda other: (len(traits ^ _traits(other)), other.id))


def _traits(case: Case) -> set[object]:
    settings = {"dtype": case.dtype, "values": case.values, "backward": case.backward, "copies": case.copies}
    layouts = (("layout", *each) for each in case.layouts.items())
    return {*settings.items(), *case.shapes.items(), *case.params.items(), *layouts, case.after is None}


def _pairs(case: Case) -> set[object]:
    """An assumption is often about two options together."""
    return set(combinations((name for name, value in case.params.items() if value and value != "none"), 2))
