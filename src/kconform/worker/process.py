"""The parent's side of a worker. Nothing here imports torch or a backend."""

from __future__ import annotations

import atexit
import fcntl
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import psutil

from kconform.worker.channel import KERNEL_PHASES, Message, read_phase, receive, send, write_phase
from kconform.worker.hosts.torchrun import worker_environment

POLL_SECONDS = 0.2
# The least time allowed for importing a vendor's libraries, and for our own work on a large case.
_START_SECONDS = 60
_OWN_WORK_SECONDS = 3600
_LOG_LIMIT = 1 << 20
_LOG_TAIL = 4000
# The lines of a stack dump that would crowd out the kernel's own.
_CLUTTER = re.compile(
    r'^(  File ".*/kconform/worker/supervisor\.py", line \d+ in .*(\n  File .*)*'
    r'|  File ".*/kconform/(worker|checks)/[\w/]+\.py", line \d+ in .*|\nExtension modules: .*)\n',
    re.MULTILINE,
)

# By default glibc returns each large block at once and faults the next one in page by page, which
# costs more than the arithmetic on it. Keep some, and ask for huge pages for the rest.
MALLOC_TUNING = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("hugetlb=1", f"mmap_threshold={32 << 20}", f"trim_threshold={256 << 20}")
)
# Threads that spin while they wait are many times slower on cores that are shared.
TUNING = {"GLIBC_TUNABLES": MALLOC_TUNING, "OMP_WAIT_POLICY": "passive"}

_LAUNCH = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from kconform.worker.supervisor import main; main(int(sys.argv[2]))"
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Supervisor:
    """A handle on the process in supervisor.py."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._start(theirs)
        self._asked, self._asking = False, threading.Lock()

    def _start(self, theirs: socket.socket) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", _LAUNCH, json.dumps(sys.path), str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            env=TUNING | worker_environment(),
        )
        atexit.register(self.close)

    @property
    def gone(self) -> bool:
        return self._process.poll() is not None

    @property
    def is_closed(self) -> bool:
        return self._socket.fileno() < 0

    def ask(self, action: str, pid: int = 0, descriptors: Sequence[int] = ()) -> Any:
        self._asked = True
        try:
            with self._asking:
                socket.send_fds(self._socket, [json.dumps([action, pid]).encode()], descriptors)
                return json.loads(self._socket.recv(4096))
        except BaseException:
            # After an interrupt, a late reply would be taken for the next question's.
            self.close()
            raise

    def close(self) -> None:
        """Ends every worker."""
        if not self.is_closed:
            self._socket.close()
            self._await_end()

    def _await_end(self) -> None:
        if not self._asked:
            self._process.kill()
        self._process.wait()


class ForkedSupervisor(Supervisor):
    """A copy of this process, which saves an import of torch.

    This process must have started as a supervisor does, and have done nothing with torch but import it.
    """

    def _start(self, theirs: socket.socket) -> None:
        from kconform.worker.supervisor import become_supervisor

        if (pid := os.fork()) == 0:
            self._socket.close()
            become_supervisor(theirs.detach())
        self._copy = psutil.Process(pid)
        atexit.register(self.close)

    @property
    def gone(self) -> bool:
        return not self._copy.is_running() or self._copy.status() == psutil.STATUS_ZOMBIE

    def _await_end(self) -> None:
        if not self._asked:
            self._copy.kill()
        self._copy.wait()


_current: Supervisor | None = None


def supervisor(kind: type[Supervisor] = Supervisor) -> Supervisor:
    """Call it early: it starts in the background, and takes a second or two."""
    global _current
    if _current is None or _current.is_closed:
        _current = kind()
    return _current


def _forget_supervisor() -> None:
    global _current
    _current = None


# A copy of this process needs a supervisor of its own.
os.register_at_fork(after_in_child=_forget_supervisor)


@dataclass(eq=False)
class WorkerLost(Exception):
    """The worker died, or overran its time and was killed."""

    timed_out: bool
    phase: str
    cause: str
    output: str


class Worker:
    def __init__(self, timeout: float, parent: Supervisor | None = None) -> None:
        self.timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # So that the worker writes from the start again after each truncation.
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        self._phase = tempfile.TemporaryFile()  # noqa: SIM115
        if parent is None and supervisor().gone:
            supervisor().close()
        self._supervisor = parent or supervisor()
        write_phase(self._phase.fileno(), "starting")
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), self._log.fileno(), self._phase.fileno()]
            self._pid: int = self._supervisor.ask("fork", descriptors=descriptors)
        self.connection = Connection(ours.detach())
        self._readable = select.poll()
        self._readable.register(self.connection, select.POLLIN)
        self._attached: socket.socket | None = None

    def attach(self, attached: socket.socket) -> None:
        """It goes with the next message, and is then closed here."""
        self._attached = attached

    def request(self, message: Message) -> Message:
        """Raises WorkerLost, and then the worker is closed."""
        self.submit(message)
        return self.reply()

    def reply(self) -> Message:
        """To what was submitted."""
        while (reply := self.poll(POLL_SECONDS)) is None:
            pass
        return reply

    def submit(self, message: Message) -> None:
        os.ftruncate(self._log.fileno(), 0)
        write_phase(self._phase.fileno(), "preparing" if message["do"] == "run" else "starting")
        attached, self._attached = self._attached, None
        with suppress(OSError), attached or nullcontext():
            send(self.connection, message, attached)

    def poll(self, seconds: float) -> Message | None:
        """The reply, or None while the worker is alive and within its time."""
        if self._readable.poll(seconds * 1000):
            try:
                return receive(self.connection)
            except (EOFError, OSError, ValueError):
                raise self._lost(self._await_status()) from None
        # A child that the kernel forked can hold the connection open after the worker's death.
        if (status := self._status()) is not None:
            raise self._lost(status)
        if os.fstat(self._log.fileno()).st_size > _LOG_LIMIT:
            os.ftruncate(self._log.fileno(), 0)
        phase, lasted = self.phase()
        if lasted <= (limit := time_limit(phase, self.timeout)):
            return None
        self.show_stack()
        time.sleep(0.05)
        lost = WorkerLost(True, phase, f"did not finish within {limit:g} s", self.output())
        self.close()
        raise lost

    def phase(self) -> tuple[str, float]:
        """What the worker is doing, and for how many seconds it has been."""
        return read_phase(self._phase.fileno())

    def show_stack(self) -> None:
        """Has the worker print where it is."""
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR1)

    def output(self) -> str:
        """The end of what the worker has printed since the last request."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 8 * _LOG_TAIL, max(0, size - 8 * _LOG_TAIL))
        return _CLUTTER.sub("", tail.decode(errors="replace"))[-_LOG_TAIL:]

    def close(self) -> None:
        if self.connection.closed:
            return
        self.connection.close()
        self._log.close()
        self._phase.close()
        with suppress(OSError, ValueError):
            self._supervisor.ask("end", self._pid)

    def _status(self) -> int | None:
        try:
            status: int | None = self._supervisor.ask("status", self._pid)
        except (OSError, ValueError):
            # The supervisor is gone, and a worker does not outlive it.
            return -signal.SIGKILL
        return status

    def _await_status(self) -> int | None:
        deadline = time.monotonic() + 5
        while (status := self._status()) is None and time.monotonic() < deadline:
            time.sleep(0.005)
        return status

    def _lost(self, status: int | None) -> WorkerLost:
        lost = WorkerLost(False, read_phase(self._phase.fileno())[0], cause_of_death(status), self.output())
        self.close()
        return lost


def time_limit(phase: str, timeout: float) -> float:
    least = 0 if phase in KERNEL_PHASES else _START_SECONDS if phase == "starting" else _OWN_WORK_SECONDS
    return max(timeout, least)


def cause_of_death(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status >= 0:
        return f"exited with code {status}"
    if status == -signal.SIGKILL:
        return "was killed by SIGKILL, as happens when memory runs out"
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    return f"was killed by {name} ({signal.strsignal(-status)})"


def ask_once(message: Message, timeout: float = 300) -> Message:
    """One request to a worker of its own. A worker that is lost gives an `unavailable` reply."""
    worker = Worker(timeout)
    try:
        return worker.request(message)
    except WorkerLost as lost:
        return {"unavailable": f"its process {lost.cause}"}
    finally:
        worker.close()
