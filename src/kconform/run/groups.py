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
from kconform.worker.hosts.link import HostLost
from kconform.worker.hosts.remote import FirstHost
from kconform.worker.ranks.devices import deal, device_pool, too_few
from kconform.worker.ranks.placement import Host, Placement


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
    def __init__(self, backend: str, options: RunnerOptions, start: Callable[[Placement], _Runner]) -> None:
        self._backend, self._options, self._start = backend, options, start
        self._runners: dict[int, _Runner] = {}

    def run(self, case: Case, size: int, info: Message) -> Outcome:
        """`info` is what the backend's single worker said of itself."""
        pool = device_pool(info["device"], info["device_count"], self._options.devices, size)
        placement = Placement(pool, settings=GroupSettings(**info["groups"]))
        if first := self._options.first_host:
            return self._run_across_hosts(case, size, placement, first)
        if len(pool) < size:
            return outcome("unsupported", too_few(pool, size))
        return self._run(case, placement, threading.get_ident() if info["device_count"] is None else None)

    def _run_across_hosts(self, case: Case, size: int, here: Placement, first: FirstHost) -> Outcome:
        hosts: list[Host] = [first, *first.others]
        pools = [here.devices, *(host.backends[self._backend]["devices"] for host in first.others)]
        if len(dealt := deal(pools, size)) < size:
            return outcome("unsupported", too_few([f"{each} on host {host}" for host, each in dealt], size))
        placement = Placement([each for _, each in dealt], [hosts[host] for host, _ in dealt], here.settings)
        if not first.loss:
            try:
                result = self._run(case, placement, None)
                if "rank" in result:
                    result["host"] = placement.hosts[result["rank"]].name
                return result
            except HostLost as lost:
                # A kernel can bring its host down, but so can much else. --resume tries the case again.
                first.loss = f"{lost}. The run had reached {case.id}; finish it with --resume"
        return outcome("not_run", first.loss)

    def _run(self, case: Case, placement: Placement, slot: int | None) -> Outcome:
        with _slots[slot].taken_by(self, size := len(placement)):
            if size not in self._runners:
                self._runners[size] = self._start(placement)
            return self._runners[size].run(case)

    def close(self) -> None:
        """A runner starts its group again when it next has a case."""
        for runner in self._runners.values():
            runner.close()
