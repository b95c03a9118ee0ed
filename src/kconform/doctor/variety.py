"""Choosing cases that differ from each other, and cases that are like a given one."""

from __future__ import annotations

import heapq
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from kconform.contract.case import Case


def varied(cases: Iterable[Case]) -> Iterator[Case]:
    """All the cases, the dtypes in turn. Each brings as many new sizes and options as any that is left."""
    # Shuffled, and alike on every machine.
    left = [(case, _traits(case)) for case in sorted(cases, key=lambda case: zlib.crc32(case.id.encode()))]
    seen: set[object] = set()
    turns: Counter[str] = Counter()
    while left:
        scores = [(-turns[case.dtype], len(traits - seen)) for case, traits in left]
        case, traits = left.pop(scores.index(max(scores)))
        seen |= traits
        turns[case.dtype] += 1
        yield case


def nearest(case: Case, among: Iterable[Case], count: int) -> list[Case]:
    traits = _traits(case)
    return heapq.nsmallest(count, among, lambda other: (len(traits ^ _traits(other)), other.id))


def _traits(case: Case) -> set[object]:
    settings = {"dtype": case.dtype, "values": case.values, "backward": case.backward, "copies": case.copies}
    layouts = (("layout", *each) for each in case.layouts.items())
    return {*settings.items(), *case.shapes.items(), *case.params.items(), *layouts, case.after is None}
