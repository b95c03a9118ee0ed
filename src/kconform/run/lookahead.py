"""Spreading the references of the cases to come over the host's cores, ahead of the device.

The cases are cut into batches. While one preparer answers the worker, each of the others computes a later
batch. A preparer runs no kernel, and computes what it has not reached when it is asked for it.
"""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kconform.checks.capability import host_bytes, host_memory
from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.run.request import RunnerOptions
from kconform.suite.discovery import Suites
from kconform.worker.channel import Message
from kconform.worker.preparer import Preparer
from kconform.worker.process import Worker

_BATCH_CASES, _BATCH_ELEMENTS = 48, 1 << 22
_MOST_PREPARERS = 32
# With fewer, the run itself keeps the cores busy.
_SPARE_CORES = 4
# The preparers together take at most one part in this many of the free memory.
_MEMORY_SHARE = 4


@dataclass
class _Batch:
    cases: list[Case] = field(default_factory=list)
    elements: int = 0


class Lookahead:
    def __init__(
        self,
        suites: Suites,
        options: RunnerOptions,
        cases: Sequence[Case],
        cores: int,
        hints: Callable[[Case], Message],
    ) -> None:
        """`cases` will be run in this order. `hints` gives a case's "may_fail" and its kernel's "reduced"."""
        self._suites, self._options, self._hints = suites, options, hints
        self._start = {
            "do": "start",
            "server": f"{Preparer.__module__}:{Preparer.__name__}",
            "suites": [str(root) for root in suites.private],
            "cache": options.cache,
            "spare_cores": cores >= _SPARE_CORES,
        }
        self._count = min(cores, _MOST_PREPARERS)
        self._room = host_memory() // _MEMORY_SHARE
        self._uncut = self._cut(cases)
        self._ids = {case.id for case in cases}
        self._batches: list[_Batch] = []
        self._batch_of: dict[str, int] = {}
        self._preparers: dict[int, Worker] = {}
        self._handed_out: set[int] = set()
        self._connected: tuple[Worker, int] | None = None

    def connect(self, worker: Worker, case: Case) -> None:
        """Gives the worker a socket to the preparer that has this case, unless it has one. Never waits."""
        while case.id in self._ids and case.id not in self._batch_of:
            self._batch(len(self._batches))
        index = self._batch_of.get(case.id)
        if index is None or self._connected == (worker, index) or not self._batch(1):
            return
        self._connected = worker, index
        workers_end, preparers_end = socket.socketpair()
        worker.attach(workers_end)
        self._preparer(index).attach(preparers_end)
        self._preparer(index).submit({"do": "answer"})
        elements = self._batches[index].elements
        for later in range(index + 1, index + self._count):
            if batch := self._batch(later):
                elements += batch.elements
                self._hand_out(later, batch.cases if host_bytes(elements, True) <= self._room else [])

    def close(self) -> None:
        self._ids, self._batch_of = set(), {}
        while self._preparers:
            self._preparers.popitem()[1].close()

    def _hand_out(self, index: int, cases: Sequence[Case]) -> None:
        """Even with no cases, the preparer drops the batch that it had."""
        if index in self._handed_out:
            return
        distinct = {each.inputs_key: replace(each, run_seed=self._options.seed) for each in cases}
        batch = [{"case": each.to_wire(), **self._hints(each)} for each in distinct.values()]
        self._preparer(index).submit({"do": "prepare", "cases": batch})
        if batch:
            self._handed_out.add(index)

    def _preparer(self, index: int) -> Worker:
        if (lane := index % self._count) not in self._preparers:
            self._preparers[lane] = Worker(self._options.timeout)
            self._preparers[lane].submit(self._start)
        return self._preparers[lane]

    def _batch(self, index: int) -> _Batch | None:
        while len(self._batches) <= index and (batch := next(self._uncut, None)):
            self._batch_of.update((case.id, len(self._batches)) for case in batch.cases)
            self._batches.append(batch)
        return self._batches[index] if index < len(self._batches) else None

    def _cut(self, cases: Sequence[Case]) -> Iterator[_Batch]:
        batch, inputs = _Batch(), set[str]()
        for case in cases:
            if (key := case.inputs_key) not in inputs:
                elements = footprint(self._suites.op(case.op), case.settings())
                if inputs and (len(inputs) == _BATCH_CASES or batch.elements + elements > _BATCH_ELEMENTS):
                    yield batch
                    batch, inputs = _Batch(), set()
                inputs.add(key)
                batch.elements += elements
            batch.cases.append(case)
        yield batch
