"""The oracle of a worker, in a process in which no backend's code ever runs.

A library may patch torch or override its kernels. The process is forked before the backend is imported,
so that reaches neither the inputs, the expected values, the limits, the verdict nor the cache.
"""

from __future__ import annotations

import os
import socket
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import torch

from kconform.contract.case import Case, Tolerance
from kconform.contract.inputs import CaseInputs
from kconform.contract.op import Arguments
from kconform.contract.share import share_of
from kconform.suite.discovery import Suites
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.interface import Assessment, CaseError, Expectation, Tensors
from kconform.verdict.oracle import LocalOracle, RecentOracles
from kconform.worker.lifetime import die_with_parent
from kconform.worker.tensor_channel import receive_tensors, send_tensors

# Smaller references gain little from threads, and many processes compute them side by side.
THREADED_ELEMENTS = 1 << 20


class OracleProcess:
    def __init__(
        self, suites: Suites, cache: bool, ranks: int = 0, host: socket.socket | None = None
    ) -> None:
        """`ranks` is the size of the worker's group, if it is in one.

        A process that is not clean itself gives a `host`, at whose other end one runs `fork_oracles`.
        """
        self._suites = suites
        self.lost = False
        self._prepared: socket.socket | None = None
        self._socket, theirs = socket.socketpair()
        if host:
            socket.send_fds(host, [bytes([cache])], [theirs.fileno()])
        elif os.fork() == 0:
            self._socket.close()
            torch.set_num_threads(max(1, torch.get_num_threads() // max(1, ranks)))
            # The cache's keys do not tell ranks apart, and their references cost little.
            _serve(theirs, suites, cache and not ranks)
        theirs.close()
        weakref.finalize(self, self._socket.close)

    def oracle(self, case: Case, rank: int = 0) -> RemoteOracle:
        inputs = CaseInputs(*share_of(self._suites.op(case.op), case, rank))
        return RemoteOracle(inputs, lambda *question: self._ask(case, rank, *question))

    def prefer(self, prepared: socket.socket) -> None:
        """From now on, asks an oracle that has prepared the coming cases, for as long as that one answers."""
        if self._prepared:
            self._prepared.close()
        self._prepared = prepared

    def _ask(self, *question: object) -> Any:
        # Until the answer is in: an exception in between leaves the two out of step.
        self.lost = True
        for peer in filter(None, (self._prepared, self._socket)):
            with suppress(EOFError, OSError):
                send_tensors(peer, question)
                answer = receive_tensors(peer)
                self.lost = False
                if isinstance(answer, CaseError):
                    raise answer
                return answer
        raise CaseError("outside the kernel, the process that computes the reference died")


class RemoteOracle:
    def __init__(self, inputs: CaseInputs, ask: Callable[..., Any]) -> None:
        self.inputs = inputs
        self.ask = ask
        """`ask(function, *arguments)` gives `function(the local oracle, *arguments)`."""

    def allowing(self, reduced: tuple[str, ...]) -> RemoteOracle:
        return RemoteOracle(self.inputs, partial(self.ask, _allowing, reduced)) if reduced else self

    def arguments(self, other: Case | None = None) -> Arguments:
        # Only plain values travel: an op's other arguments may be anything.
        described = self.inputs.op.describe(other.settings()) if other else self.inputs.described
        arguments: Arguments = described | self.ask(_plain_arguments, other)
        return arguments

    def expectation(self) -> Expectation:
        expectation: Expectation = self.ask(LocalOracle.expectation)
        return expectation

    def judged(self) -> Tensors:
        masks: Tensors = self.ask(LocalOracle.judged)
        return masks

    def assess(
        self,
        results: Mapping[str, torch.Tensor | None],
        draws: Sequence[Tensors] = (),
        tolerance: Tolerance | None = None,
        figures: bool = True,
    ) -> Assessment:
        assessment: Assessment = self.ask(LocalOracle.assess, results, draws, tolerance, figures)
        return assessment


def _allowing(
    oracle: LocalOracle, reduced: tuple[str, ...], function: Callable[..., Any], *arguments: Any
) -> Any:
    return function(oracle.allowing(reduced), *arguments)


def _plain_arguments(oracle: LocalOracle, other: Case | None) -> Arguments:
    def is_plain(value: object) -> bool:
        if isinstance(value, (tuple, list)) and type(value) in (tuple, list):
            return all(map(is_plain, value))
        return isinstance(value, torch.Tensor) or type(value) in (bool, int, float, str)

    return {name: each for name, each in oracle.arguments(other).items() if is_plain(each)}


def fork_oracles(requests: socket.socket, suites: Suites) -> NoReturn:
    while (request := socket.recv_fds(requests, 1, 1))[0]:
        with socket.socket(fileno=request[1][0]) as worker:
            if os.fork() == 0:
                _serve(worker, suites, bool(request[0][0]))
    os._exit(0)


def _serve(worker: socket.socket, suites: Suites, cache: bool) -> NoReturn:
    try:
        die_with_parent()
        oracles = Oracles(suites, cache)
        while oracles.answer(worker):
            pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


class Oracles:
    """The oracle's side."""

    def __init__(self, suites: Suites, cache: bool) -> None:
        self.suites = suites
        self._cache = ReferenceCache(suites) if cache else None
        self._threads = torch.get_num_threads()
        self.forget()

    def forget(self) -> None:
        self.held: dict[str, LocalOracle] = {}
        """By their inputs' key: those to keep beside the recent ones."""
        self._recent = RecentOracles(self._cache)

    def get(self, case: Case, rank: int = 0) -> LocalOracle:
        op, case = share_of(self.suites.op(case.op), case, rank)
        oracle = self.held.get(case.inputs_key) or self._recent.get(op, case)
        # By the case alone, so that the last bits do not depend on which process gets to it.
        threads = self._threads if oracle.footprint > THREADED_ELEMENTS else 1
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        return oracle

    def answer(self, worker: socket.socket) -> bool:
        """One question. False if the worker has gone."""
        try:
            send_tensors(worker, self._answer(*receive_tensors(worker)))
        except (EOFError, ConnectionError):
            return False
        return True

    def _answer(self, case: Case, rank: int, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(self.get(case, rank), *arguments)
        except CaseError as error:
            return CaseError(str(error))
        except Exception:
            return CaseError("kconform or the reference raised:\n" + traceback.format_exc(limit=-6))
