"""An oracle that computes a batch of cases before their turn, and then answers the worker about them."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from kconform.contract.case import Case
from kconform.suite.discovery import Suites
from kconform.verdict.compare import FINAL
from kconform.verdict.oracle import LocalOracle
from kconform.worker.channel import Message, receive
from kconform.worker.oracle_process import THREADED_ELEMENTS, Oracles

# Among this many elements, some are usually too near their limits for the first noisy run to pass them.
_MANY_ELEMENTS = 1 << 17
# Below this, a failure's noisy runs are too quick to be worth making for one that may not come.
_FEW_ELEMENTS = 1 << 13


class Preparer:
    """The parent sends it batches, and sockets to the worker. It never replies to the parent."""

    def __init__(self, connection: Connection, phase_file: int) -> None:
        self._parent = connection
        self._spared: list[LocalOracle] = []
        self._trusts_cache = True

    def start(self, request: Message) -> Message:
        self._oracles = Oracles(Suites(request["suites"]), request["cache"])
        self._has_spare_cores = request["spare_cores"]
        steps: Iterator[None] = iter(())
        with suppress(EOFError, ConnectionError):
            while True:
                for _ in steps:
                    if self._parent.poll():
                        break
                message = receive(self._parent)
                steps = self._steps(message["cases"]) if "cases" in message else iter(())
                if "descriptor" in message:
                    self._answer(socket.socket(fileno=message["descriptor"]))
        return {}

    def _answer(self, worker: socket.socket) -> None:
        with worker:
            while self._parent not in wait([self._parent, worker]) and self._oracles.answer(worker):
                pass
        # Another backend, or one that never gives the same bits twice, gains nothing from past verdicts.
        if self._spared:
            self._trusts_cache = 2 * sum(each.has_truth for each in self._spared) < len(self._spared)

    def _steps(self, batch: list[Message]) -> Iterator[None]:
        """Short pieces of work, those most likely to be needed first."""
        self._oracles.forget()
        self._spared = []
        deeper: list[tuple[int, bool, Case, Message]] = []
        for at, wanted in enumerate(batch):
            # A case that cannot be computed is reported in its turn.
            with suppress(Exception):
                case = Case.from_wire(wanted["case"])
                oracle = self._oracles.held[case.inputs_key] = self._oracles.get(case)
                oracle.expectation()
                # One in each batch is always left to the cache, to see whether it has the answers again.
                if oracle.was_judged and (self._trusts_cache or at == 0):
                    self._spared.append(oracle)
                    continue
                if oracle.truth and not case.tolerance and not oracle.inputs.op.read_choice:
                    stages = range(1, 1 + self._last_stage(oracle, wanted["may_fail"]))
                    deeper += [(stage, _is_narrow(oracle), case, wanted) for stage in stages]
            yield
        for stage, _, case, wanted in sorted(deeper, key=lambda step: step[:2]):
            with suppress(Exception):
                self._oracles.get(case).allowing(tuple(wanted["reduced"])).spreads(stage)
            yield

    def _last_stage(self, oracle: LocalOracle, may_fail: bool) -> int:
        if oracle.footprint > THREADED_ELEMENTS:
            # Such a step takes the cores from the run, and keeps the worker waiting.
            return int(self._has_spare_cores or not _is_narrow(oracle))
        if may_fail and oracle.footprint >= _FEW_ELEMENTS:
            return FINAL
        return 2 if self._has_spare_cores and oracle.footprint >= _MANY_ELEMENTS else 1


def _is_narrow(oracle: LocalOracle) -> bool:
    """Most 16-bit results are within their own rounding, and pass with no noisy run."""
    return oracle.inputs.float_dtype.itemsize < 4
