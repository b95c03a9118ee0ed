"""Filling the reference cache for the cases to come, on a core that the run leaves idle.

It runs no kernel and decides nothing: whatever it has not reached, the backend's own oracle computes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kconform.contract.case import Case
from kconform.flags import DEFAULT_TIMEOUT
from kconform.suite.discovery import Suites
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.compare import FINAL
from kconform.verdict.oracle import RecentOracles
from kconform.worker.channel import Message
from kconform.worker.process import Worker, WorkerLost

# Cases in a batch. Each starts as far ahead of the run, so that the two do not compute the same.
_BATCH = 100
# Further ahead, a small cache would evict entries before their turn.
_MOST_AHEAD = 3000
_LEAST_CASES = 5 * _BATCH
# Larger references use every core anyway, and two at once would double the memory.
_MOST_ELEMENTS = 1 << 21
# Among this many elements, some are usually too near their limits for the first noisy run to pass them.
_MANY_ELEMENTS = 1 << 17
# Below this, a failure's noisy runs are too quick to be worth making for one that may not come.
_FEW_ELEMENTS = 1 << 13


class Lookahead:
    """The parent's side. `cases` are those that the backend will be asked for, in order."""

    def __init__(
        self, suites: Suites, cases: Sequence[Case], seed: int | None, may_fail: Callable[[Case], bool]
    ) -> None:
        self._seed, self._may_fail = seed, may_fail
        self._suites = [str(root) for root in suites.private]
        self._cases = cases if len(cases) >= _LEAST_CASES else ()
        self._positions = {case.id: position for position, case in enumerate(self._cases)}
        self._handed_out = 0
        self._worker: Worker | None = None
        self._busy = False

    def reached(self, case: Case) -> None:
        """The run is about to start this case. Never waits."""
        if (position := self._positions.get(case.id)) is None:
            return
        if self._worker and self._busy:
            if not self._worker.connection.poll():
                return
            try:
                self._worker.poll(0)
            except WorkerLost:
                # If a reference did that, it does so again in its turn, and is reported then.
                self.close()
                return
            self._busy = False
        start = max(self._handed_out, position + _BATCH)
        if start >= len(self._cases):
            self.close()
        elif start - position < _MOST_AHEAD:
            batch = [
                (replace(each, run_seed=self._seed).to_wire(), self._may_fail(each))
                for each in self._cases[start : start + _BATCH]
            ]
            request = {"do": "prepare", "suites": self._suites, "cases": batch}
            if self._worker is None:
                self._worker = Worker(DEFAULT_TIMEOUT)
                request["server"] = f"{__name__}:{Preparer.__name__}"
            self._worker.submit(request)
            self._busy, self._handed_out = True, start + _BATCH

    def close(self) -> None:
        self._positions = {}
        if self._worker:
            self._worker.close()


class Preparer:
    """The worker's side."""

    def __init__(self, connection: object, phase_file: int) -> None:
        os.nice(19)
        self._suites: Suites | None = None

    def prepare(self, request: Message) -> Message:
        if self._suites is None:
            self._suites = Suites(request["suites"])
            self._oracles = RecentOracles(ReferenceCache(self._suites))
        for wire, may_fail in request["cases"]:
            # A case that cannot be computed is reported in its turn.
            with suppress(Exception):
                self._compute(self._suites, Case.from_wire(wire), may_fail)
        return {}

    def _compute(self, suites: Suites, case: Case, may_fail: bool) -> None:
        if (op := suites.op(case.op)).group_size(case.shapes):
            return
        oracle = self._oracles.get(op, case)
        if oracle.footprint <= _MOST_ELEMENTS and oracle.truth and not case.tolerance:
            fails = may_fail and oracle.footprint >= _FEW_ELEMENTS
            last = FINAL if fails else 2 if oracle.footprint >= _MANY_ELEMENTS else 1
            for stage in range(1, last + 1):
                oracle.spreads(stage)
