"""A backend's groups of ranks, one for each size. Only one group is alive at a time.

A communicator holds ports and buffers on each of its devices, and a second one may be refused them.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from kconform.backend import GroupSettings
from kconform.contract.case import Case
from kconform.results.records import Outcome, outcome
from kconform.run.request import RunnerOptions
from kconform.worker.channel import Message
from kconform.worker.ranks.devices import device_pool, too_few
from kconform.worker.ranks.placement import Placement


class _Runner(Protocol):
    def run(self, case: Case) -> Outcome: ...
    def close(self) -> None: ...


class _Slot:
    """Holds the one group that is alive, whichever backend's it is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: tuple[Groups, int] | None = None

    @contextmanager
    def taken_by(self, groups: Groups, size: int) -> Iterator[None]:
        with self._lock:
            if self._holder and self._holder != (groups, size):
                self._holder[0].close()
            self._holder = groups, size
            yield


# All threads share the devices. On the CPU, each thread may have a group.
_slots: defaultdict[int | None, _Slot] = defaultdict(_Slot)


class Groups:
    def __init__(self, options: RunnerOptions, start: Callable[[Placement], _Runner]) -> None:
        self._options, self._start = options, start
        self._runners: dict[int, _Runner] = {}

    def run(self, case: Case, size: int, info: Message) -> Outcome:
        """`info` is what the backend's single worker said of itself."""
        pool = device_pool(info["device"], info["device_count"], self._options.devices, size)
        if len(pool) < size:
            return outcome("unsupported", too_few(pool, size))
        placement = Placement(pool, settings=GroupSettings(**info["groups"]))
        with _slots[threading.get_ident() if info["device_count"] is None else None].taken_by(self, size):
            if size not in self._runners:
                self._runners[size] = self._start(placement)
            return self._runners[size].run(case)

    def close(self) -> None:
        """A runner starts its group again when it next has a case."""
        for runner in self._runners.values():
            runner.close()
