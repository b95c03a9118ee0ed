"""The worker's side: answer the parent's requests until it hangs up."""

from __future__ import annotations

import dataclasses
import os
import pkgutil
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import psutil

from kconform.backend import Unavailable
from kconform.checks.device import Device
from kconform.checks.examine import check_kernel
from kconform.checks.settings import KernelDefaults, beyond_repair
from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.errors import InputError
from kconform.results.records import Outcome, outcome
from kconform.suite.discovery import Suites
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.recent import RecentProblems
from kconform.worker import loading
from kconform.worker.channel import Message, receive, send, write_phase
from kconform.worker.ranks.member import Member

# Growth in bytes, on the host or the device, past which a worker is taken to leak and is replaced.
_MOST_GROWTH = 1 << 30
_MESSAGE_LIMIT = 8000


def serve(connection: Connection, phase_file: int) -> None:
    server = Server(connection, phase_file)
    while True:
        try:
            request = receive(connection)
        except (EOFError, OSError):
            return
        if "server" in request:
            server = pkgutil.resolve_name(request["server"])(connection, phase_file)
        try:
            reply = getattr(server, request["do"])(request)
        except (InputError, Unavailable) as error:
            reply = {"unavailable": str(error)}
        send(connection, reply)


class Server:
    """Each public method answers the request of its name. A request's "server" names a subclass to use."""

    def __init__(self, connection: Connection, phase_file: int) -> None:
        self._connection = connection
        self._phase_file = phase_file
        self._problems = RecentProblems()
        self._process = psutil.Process()

    def default(self, request: Message) -> Message:
        return {"backend": loading.default_backend(Suites(request["suites"]))}

    def describe(self, request: Message) -> Message:
        self._suites = Suites(request["suites"])
        self._backend = loading.load_backend(self._suites, request["backend"])
        loading.check_declarations(self._suites, self._backend)
        kernels = {
            op: {"backend": kernel.backend, "dtypes": kernel.dtypes, "backward": kernel.backward}
            for op, kernel in self._backend.kernels.items()
        }
        return {"description": self._backend.description, "device": self._backend.device, "kernels": kernels}

    def start(self, request: Message) -> Message:
        described = self.describe(request)
        self._session = loading.open_device(self._suites, request["device"] or self._backend.device)
        if "seat" in request:
            self._member = Member(request["seat"], self._connection, self._phase_file)
            self._member.start(self._backend, self._session)
        else:
            loading.start_backend(self._backend, self._session)
        self._problems = RecentProblems(ReferenceCache(self._suites) if request.get("cache") else None)
        self._defaults = KernelDefaults()
        self._device = Device(self._session.device)
        if not self._device.works():
            raise Unavailable(f"{self._session.device} fails to double eight numbers")
        self._memory_at_start = self._memory()
        sources = list(map(str, self._suites.imported_sources("backends")))
        described["device_count"] = self._device.module.device_count() if self._device.module else None
        return described | dataclasses.asdict(self._session) | {"sources": sources}

    def probe(self, request: Message) -> Message:
        return {"in_step": self._member.in_step(self._device)}

    def run(self, request: Message) -> Message:
        write_phase(self._phase_file, "preparing")
        started = time.perf_counter()
        try:
            result = self._check(Case.from_wire(request["case"]))
        except Exception:
            result = outcome("error", "kconform or the reference raised:\n" + traceback.format_exc(limit=-6))
        result["message"] = result["message"][:_MESSAGE_LIMIT]
        result["seconds"] = round(time.perf_counter() - started, 4)
        poisoned = result["status"] != "passed" and not self._device.works()
        grown = max(now - then for now, then in zip(self._memory(), self._memory_at_start, strict=True))
        spent = grown > _MOST_GROWTH + self._problems.bytes_held() or beyond_repair()
        write_phase(self._phase_file, "idle")
        return {"outcome": result, "poisoned": poisoned, "spent": spent}

    def _check(self, case: Case) -> Outcome:
        if reason := self._session.refused_dtypes.get(case.dtype):
            return outcome("unsupported", reason)
        if isinstance(op := self._suites.op(case.op), GroupOp):
            return self._member.check(self._backend.kernels[case.op], op, case, self._device, self._watch)
        problem = self._problems.get(op, case)
        return check_kernel(self._backend.kernels[case.op], problem, case, self._device, self._watch)

    @contextmanager
    def _watch(self, direction: str) -> Iterator[None]:
        write_phase(self._phase_file, direction)
        self._defaults.enter()
        try:
            yield
        finally:
            if os.getpid() != self._process.pid:
                # The kernel forked, and this is its child: only one process may answer.
                os._exit(0)
            self._defaults.leave()
            write_phase(self._phase_file, "judging")

    def _memory(self) -> tuple[int, int]:
        try:
            on_device = self._device.memory()
        except RuntimeError:
            on_device = None
        return self._process.memory_info().rss, on_device[0] if on_device else 0
