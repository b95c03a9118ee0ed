"""The process that forks workers and buries them.

It imports torch once, so a replacement worker is ready in milliseconds. It never runs a kernel, so it
is always able to notice that its parent has gone, however that happened, and to end all that is left.
"""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import psutil

from kconform.worker.hosts.torchrun import worker_environment
from kconform.worker.lifetime import adopt_orphans, die_with_parent


def become_supervisor(descriptor: int) -> NoReturn:
    """In a copy of the command: first drop what a new process would not have."""
    try:
        os.setsid()
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        for name in os.environ.keys() - worker_environment().keys():
            del os.environ[name]
        # Some libraries parse the command line as they are imported.
        del sys.argv[1:]
        main(descriptor)
    finally:
        os._exit(1)


def main(descriptor: int) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    adopt_orphans()
    try:
        _preload()
        _answer(socket.socket(fileno=descriptor))
    except ConnectionError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # A process may fork as it is killed.
        for _ in range(3):
            _kill(psutil.Process().children(recursive=True))
        os._exit(0)


def _preload() -> None:
    """Imports only: a child forked after torch has started its threads would hang."""
    gc.disable()
    import torch.fx.experimental.symbolic_shapes  # noqa: F401  (the first backward imports it)

    import kconform.worker.serve  # noqa: F401
    from kconform.stream import normal_quantiles
    from kconform.verdict.cache import engine_hash

    normal_quantiles()
    engine_hash()
    gc.freeze()
    gc.enable()


def _answer(parent: socket.socket) -> None:
    statuses: dict[int, int] = {}
    while True:
        data, descriptors, _, _ = socket.recv_fds(parent, 4096, 3)
        if not data:
            return
        action, pid = json.loads(data)
        reply: int | None
        if action == "fork":
            if (reply := os.fork()) == 0:
                parent.close()
                _become_worker(*descriptors)
            for each in descriptors:
                os.close(each)
        else:
            if action == "end":
                _end(pid)
            _reap(statuses)
            reply = statuses.pop(pid, None) if action == "end" else statuses.get(pid)
        parent.sendall(json.dumps(reply).encode())


def _reap(statuses: dict[int, int]) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])


def _end(pid: int) -> None:
    with suppress(psutil.Error):
        worker = psutil.Process(pid)
        if worker.ppid() == os.getpid():
            _kill([worker, *worker.children(recursive=True)])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    # A device is free again only once its process is gone. One stuck in a driver is not waited for.
    psutil.wait_procs(processes, timeout=5)


def _become_worker(channel: int, log: int, phase_file: int) -> NoReturn:
    from kconform.worker.serve import serve

    try:
        os.setsid()
        die_with_parent()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with suppress(OSError):
            # When memory runs out, the kernel under test should be what is killed.
            Path("/proc/self/oom_score_adj").write_text("1000")
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.set_inheritable(channel, False)
        faulthandler.enable(all_threads=False)
        faulthandler.register(signal.SIGUSR1, all_threads=False)
        serve(Connection(channel), phase_file)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
