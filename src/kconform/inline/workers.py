"""Where the caller's function runs: in copies of the caller's process, or in that process itself.

Pickling it would lose what it depends on, such as an overridden torch. Its oracle is a clean process.
"""

from __future__ import annotations

import multiprocessing
import os
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, cast

import torch

# The first backward imports it, for a second. Here that is paid once, while the supervisor starts.
import torch.fx.experimental.symbolic_shapes

from kconform.checks.settings import settings_restored
from kconform.environment import restore_variables
from kconform.run.request import Launch
from kconform.suite.discovery import Suites
from kconform.worker import supervisor
from kconform.worker.channel import Message
from kconform.worker.loading import LoadedBackend
from kconform.worker.oracle_process import OracleProcess, fork_oracles
from kconform.worker.process import Supervisor, Worker
from kconform.worker.serve import Server, answer


def can_fork(device: str) -> bool:
    """An accelerator's driver does not survive a fork, and nor do the threads that autograd starts for it."""
    types = ("cuda", "xpu", torch._C._get_privateuse1_backend_name())
    return device == "cpu" and not any(
        hasattr(torch, each) and getattr(torch, each).is_available() for each in types
    )


@contextmanager
def workers_for(backend: LoadedBackend, suites: Suites, in_process: bool) -> Iterator[Launch]:
    with closing(Worker(0)) as host, ExitStack() as stack:
        host.submit(
            {"server": f"{__name__}:OracleHost", "do": "host", "suites": list(map(str, suites.private))}
        )
        oracles = stack.enter_context(
            socket.fromfd(host.connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
        )
        if in_process:
            stack.enter_context(settings_restored())
            stack.enter_context(torch.inference_mode(False))
            yield partial(_ThisProcess, backend, oracles)
        else:
            # A new thread has no OpenMP pool to lose in a fork, and none of the caller's modes.
            thread = stack.enter_context(ThreadPoolExecutor(1))
            copy = stack.enter_context(closing(thread.submit(_CopyOfCaller, backend, oracles).result()))
            yield partial(_ForkedWorker, parent=copy)


class OracleHost(Server):
    def host(self, request: Message) -> Message:
        fork_oracles(socket.socket(fileno=self._connection.fileno()), Suites(request["suites"]))


class FunctionServer(Server):
    given: tuple[LoadedBackend, socket.socket]

    def _load(self, request: Message) -> LoadedBackend:
        # A caller's filters, such as pytest's `error`, are not meant for the engine.
        warnings.resetwarnings()
        warnings.simplefilter("ignore", DeprecationWarning)
        return self.given[0]

    def _open_oracles(self, request: Message) -> OracleProcess:
        return OracleProcess(Suites(request["suites"]), request["cache"], host=self.given[1])


class _CopyOfCaller(Supervisor):
    def __init__(self, backend: LoadedBackend, oracles: socket.socket) -> None:
        self._given = backend, oracles
        super().__init__()

    def _start(self, theirs: socket.socket) -> None:
        self._copy = multiprocessing.get_context("fork").Process(target=self._supervise, args=(theirs,))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            self._copy.start()

    def _supervise(self, theirs: socket.socket) -> None:
        self._socket.close()
        FunctionServer.given = self._given
        # A notebook's streams, and pytest's, would lead past the worker's log.
        sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
        supervisor.main(theirs.detach())

    def _await_end(self) -> None:
        self._copy.join()


class _ForkedWorker(Worker):
    def submit(self, message: Message) -> None:
        super().submit(
            message | {"server": f"{__name__}:FunctionServer"} if message["do"] == "start" else message
        )


class _ThisProcess:
    """It has no time limit, and what the kernel prints goes where it always does."""

    def __init__(self, backend: LoadedBackend, oracles: socket.socket, timeout: float) -> None:
        self.timeout = timeout
        self._closing = ExitStack()
        phase, log = (self._closing.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        # Only a group of ranks uses the connection.
        self._server = FunctionServer(cast(Any, None), phase.fileno(), log.fileno())
        self._server.given = backend, oracles

    def request(self, message: Message) -> Message:
        if message["do"] != "start":
            return answer(self._server, message)
        before = dict(os.environ)
        reply = answer(self._server, message)
        # The device's set-up pins variables, which the caller's later work must not inherit.
        pinned = {name: before.get(name) for name, _ in os.environ.items() - before.items()}
        self._closing.callback(restore_variables, pinned)
        return reply

    def output(self) -> str:
        return ""

    def close(self) -> None:
        self._closing.close()
