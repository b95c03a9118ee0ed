"""Splitting a run between machines."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.suite.discovery import Suites

# What any case costs, in elements of a large one.
_FIXED_COST = 50_000


def shard_of(suites: Suites, cases: Sequence[Case], index: int, count: int) -> list[Case]:
    """Shard `index` of `count`, from 1: the same on every machine, and about as costly as the others."""

    def cost(case: Case) -> int:
        return _FIXED_COST + footprint(suites.op(case.op), case.settings()) * (2 if case.backward else 1)

    loads = [(0, shard) for shard in range(1, count + 1)]
    mine = set()
    for negative_cost, case_id in sorted((-cost(case), case.id) for case in cases):
        load, shard = loads[0]
        heapq.heapreplace(loads, (load - negative_cost, shard))
        if shard == index:
            mine.add(case_id)
    return [case for case in cases if case.id in mine]
