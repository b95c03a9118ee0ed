"""The worker's side: answer the parent's requests until it hangs up."""

from __future__ import annotations

import dataclasses
import os
import pkgutil
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import psutil

from kconform.backend import Kernel, Unavailable
from kconform.checks.capability import refused_dtype
from kconform.checks.device import Device
from kconform.checks.examine import check_kernel
from kconform.checks.fallback import fallback_warnings, ops_on_host, print_every_fallback_warning
from kconform.checks.plan import Site
from kconform.checks.settings import KernelDefaults, beyond_repair
from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.results.records import Outcome, outcome
from kconform.suite.discovery import Suites
from kconform.verdict.oracle import CaseOracle
from kconform.worker import loading
from kconform.worker.canary import Canary, is_fit
from kconform.worker.channel import Message, receive, send, write_phase
from kconform.worker.oracle_process import OracleProcess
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
        if request.get("server"):
            server = pkgutil.resolve_name(request["server"])(connection, phase_file)
        send(connection, answer(server, request))


def answer(server: object, request: Message) -> Message:
    try:
        reply: Message = getattr(server, request["do"])(request)
    except (InputError, Unavailable) as error:
        return {"unavailable": str(error)}
    return reply


class Server:
    """Each public method answers the request of its name. A request's "server" names a subclass to use."""

    def __init__(self, connection: Connection, phase_file: int, log: int | None = None) -> None:
        self._connection = connection
        self._phase_file = phase_file
        # The parent empties this file before each request.
        self._log = os.dup(1) if log is None else log
        self._member: Member | None = None
        self._canaries: dict[str, Canary] = {}
        self._process = psutil.Process()

    def default(self, request: Message) -> Message:
        return {"backend": loading.default_backend(Suites(request["suites"]))}

    def describe(self, request: Message) -> Message:
        self._suites = Suites(request["suites"])
        self._backend = self._load(request)
        loading.check_declarations(self._suites, self._backend)
        kernels = {
            op: {
                "backend": kernel.backend,
                "dtypes": kernel.dtypes,
                "backward": kernel.backward,
                "reduced": kernel.reduced,
                "takes": self._taken(kernel),
            }
            for op, kernel in self._backend.kernels.items()
        }
        return {"description": self._backend.description, "device": self._backend.device, "kernels": kernels}

    def start(self, request: Message) -> Message:
        seat = request.get("seat")
        # First, while this process is still clean.
        self._oracles = self._open_oracles(request)
        described = self.describe(request)
        self._session = loading.open_device(self._suites, request["device"] or self._backend.device)
        if seat:
            self._member = Member(seat, self._connection, self._phase_file)
            self._member.start(self._backend, self._session)
        else:
            loading.start_backend(self._backend, self._session)
        self._defaults = KernelDefaults()
        device = Device(self._session.device)
        promises = tuple(request["promises"])
        host_ops = ops_on_host(self._printed()) if device.module else frozenset()
        self._site = Site(device, self._watch, self._printed, request["no_fallback"], promises, host_ops)
        print_every_fallback_warning()
        if fault := device.fault():
            raise Unavailable(f"{device.name} {fault}")
        # A library warns of each fallback once, and may have done so in a warm-up.
        self._early_warnings = [f"during set-up: {each}" for each in fallback_warnings(self._printed())]
        self._memory_at_start = self._memory()
        sources = list(map(str, self._suites.imported_sources("backends")))
        described["device_count"] = device.module.device_count() if device.module else None
        return described | dataclasses.asdict(self._session) | {"sources": sources}

    def probe(self, request: Message) -> Message:
        return {"in_step": bool(self._member and self._member.in_step(self._site.device))}

    def run(self, request: Message) -> Message:
        write_phase(self._phase_file, "preparing")
        if "descriptor" in request:
            self._oracles.prefer(socket.socket(fileno=request["descriptor"]))
        started, broken = time.perf_counter(), False
        try:
            result = self._check(case := Case.from_wire(request["case"]))
            if result["status"] == "passed" and not self._member and (harm := self._harm_done(case, result)):
                broken = True
                result.update(outcome("failed", harm, "repeat"))
        except Exception:
            result = outcome("error", "kconform or the reference raised:\n" + traceback.format_exc(limit=-6))
        if self._early_warnings and result["status"] != "unsupported":
            result["warnings"] = [*self._early_warnings, *result.get("warnings", ())]
        result["message"] = result["message"][:_MESSAGE_LIMIT]
        result["seconds"] = round(time.perf_counter() - started, 4)
        poisoned = result["status"] != "passed" and bool(self._site.device.fault())
        grown = max(now - then for now, then in zip(self._memory(), self._memory_at_start, strict=True))
        # A library warns of each fallback once, so in this process a second one would pass.
        warned = self._site.forbids_fallback and bool(fallback_warnings(self._printed()))
        unfit = self._oracles.lost or self._site.device.capture_failed or beyond_repair()
        spent = broken or warned or grown > _MOST_GROWTH or unfit
        write_phase(self._phase_file, "idle")
        return {"outcome": result, "poisoned": poisoned, "spent": spent}

    def _load(self, request: Message) -> loading.LoadedBackend:
        return loading.load_backend(self._suites, request["backend"])

    def _open_oracles(self, request: Message) -> OracleProcess:
        seat = request.get("seat")
        return OracleProcess(Suites(request["suites"]), request["cache"], seat["size"] if seat else 0)

    def _taken(self, kernel: Kernel) -> list[str]:
        op = self._suites.op(kernel.op)
        return [name for name in op.arguments if kernel.takes(name, op.opt_in)]

    def _kernel(self, case: Case) -> Kernel:
        return self._backend.kernels[case.op]

    def _oracle(self, case: Case) -> CaseOracle:
        return self._oracles.oracle(case, self._member.rank if self._member else 0)

    def _check(self, case: Case) -> Outcome:
        if reason := refused_dtype(self._session.refused_dtypes, self._suites.op(case.op), case):
            return outcome("unsupported", reason)
        kernel, oracle = self._kernel(case), self._oracle(case)
        if self._member:
            return self._member.check(kernel, self._suites.op(case.op), oracle, case, self._site)
        return check_kernel(kernel, oracle, case, self._site)

    def _harm_done(self, case: Case, passed: Outcome) -> str | None:
        """What the case has broken for the cases after it."""
        if beyond_repair():
            # No case comes after it in this process.
            return None
        if (canary := self._canaries.get(case.op)) is None:
            if is_fit(oracle := self._oracle(case), case, passed):
                self._canaries[case.op] = Canary(self._kernel(case), oracle, case, self._site)
        elif not canary.is_unchanged() and (again := self._check(canary.case))["status"] == "failed":
            return (
                f"it passed, but left the library broken, so the worker was replaced: after it, "
                f"{canary.case.id}, which had passed, failed {again['check']}: {again['message']}"
            )
        return None

    def _printed(self) -> str:
        return os.pread(self._log, os.fstat(self._log).st_size, 0).decode(errors="replace")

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
            on_device = self._site.device.memory()
        except RuntimeError:
            on_device = None
        return self._process.memory_info().rss, on_device[0] - self._site.device.far_size if on_device else 0
