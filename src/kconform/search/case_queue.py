"""Drawn cases on their way to a worker. Another size of group means a restart, so those go in batches."""

from __future__ import annotations

from collections import Counter, defaultdict, deque

from kconform.contract.case import Case

_BATCH = 32


class CaseQueue:
    def __init__(self) -> None:
        self.due: deque[Case] = deque()
        self._waiting: defaultdict[int, list[Case]] = defaultdict(list)
        self.held: Counter[str] = Counter()
        """How many cases of each op wait for their batch to fill."""

    def add(self, case: Case, group_size: int) -> None:
        self._waiting[group_size].append(case)
        self.held[case.op] += 1
        if not group_size or len(self._waiting[group_size]) >= _BATCH:
            self._release(group_size)

    def release_all(self) -> None:
        for size in sorted(self._waiting):
            self._release(size)

    def _release(self, size: int) -> None:
        batch = self._waiting.pop(size)
        self.held.subtract(case.op for case in batch)
        self.due += batch
