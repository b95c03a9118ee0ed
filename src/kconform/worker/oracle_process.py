"""The oracle of a worker, in a process in which no backend's code ever runs.

A library may patch torch or override its kernels. The process is forked before the backend is imported,
so that reaches neither the inputs, the expected values, the limits, the verdict nor the cache.
"""

from __future__ import annotations

import io
import os
import pickle
import socket
import struct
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
from kconform.raw import raw_bytes
from kconform.suite.discovery import Suites
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.interface import Assessment, CaseError, Expectation, Tensors
from kconform.verdict.oracle import LocalOracle, RecentOracles
from kconform.worker.lifetime import die_with_parent

_LENGTH = struct.Struct("Q")


class OracleProcess:
    def __init__(
        self, suites: Suites, cache: bool, ranks: int = 0, host: socket.socket | None = None
    ) -> None:
        """`ranks` is the size of the worker's group, if it is in one.

        A process that is not clean itself gives a `host`, at whose other end one runs `fork_oracles`.
        """
        self._suites = suites
        self.lost = False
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

    def _ask(self, *question: object) -> Any:
        # Until the answer is in: an exception in between leaves the two out of step.
        self.lost = True
        try:
            _send(self._socket, question)
            answer = _receive(self._socket)
        except (EOFError, OSError):
            raise CaseError("outside the kernel, the process that computes the reference died") from None
        self.lost = False
        if isinstance(answer, CaseError):
            raise answer
        return answer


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
        oracles = RecentOracles(ReferenceCache(suites) if cache else None)
        with suppress(EOFError, ConnectionError):
            while True:
                _send(worker, _answer(suites, oracles, *_receive(worker)))
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _answer(
    suites: Suites,
    oracles: RecentOracles,
    case: Case,
    rank: int,
    function: Callable[..., Any],
    *arguments: Any,
) -> Any:
    try:
        return function(oracles.get(*share_of(suites.op(case.op), case, rank)), *arguments)
    except CaseError as error:
        return CaseError(str(error))
    except Exception:
        return CaseError("kconform or the reference raised:\n" + traceback.format_exc(limit=-6))


class _Pickler(pickle.Pickler):
    """Tensors go beside the pickle, as bare memory, so that nothing of a kernel's travels with them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):
            return None
        self.tensors.append(value)
        return tuple(value.shape), value.dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytearray, peer: socket.socket) -> None:
        super().__init__(io.BytesIO(data))
        self._peer = peer

    def persistent_load(self, description: Any) -> torch.Tensor:
        tensor = torch.empty(description[0], dtype=description[1])
        _fill(self._peer, raw_bytes(tensor))
        return tensor


def _send(peer: socket.socket, message: object) -> None:
    pickler = _Pickler(data := io.BytesIO())
    pickler.dump(message)
    peer.sendall(_LENGTH.pack(data.tell()) + data.getvalue())
    for tensor in pickler.tensors:
        peer.sendall(raw_bytes(tensor))


def _receive(peer: socket.socket) -> Any:
    _fill(peer, memoryview(length := bytearray(_LENGTH.size)))
    _fill(peer, memoryview(data := bytearray(*_LENGTH.unpack(length))))
    return _Unpickler(data, peer).load()


def _fill(peer: socket.socket, memory: memoryview) -> None:
    while len(memory):
        if not (received := peer.recv_into(memory, 0, socket.MSG_WAITALL)):
            raise EOFError
        memory = memory[received:]
