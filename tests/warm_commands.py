"""`python -m kconform` without the seconds that its imports take: each command is a fork of one warm process.

Run as a script, this file is that process.
"""

import atexit
import gc
import json
import os
import resource
import runpy
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from functools import cache

from kconform.cli.startup import RESTARTED
from kconform.worker.process import TUNING

MARK = resource.RLIMIT_RTTIME
"""A fork shows its parent's environment to other processes, so a limit that nothing uses marks it instead."""
# Variables that Python, the loader or torch read only as they start.
_READ_EARLY = ("PYTHON", "OMP_", "MKL_", "LD_", "LC_", "LANG", "TORCH_", "CUDA_", "TMPDIR")


def _read_early(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_EARLY)}


_USUAL = _read_early(os.environ) | {"OMP_NUM_THREADS": "1"}


def can_be_warm(environment):
    return _read_early(environment) == _USUAL


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-u", __file__]
        process = subprocess.Popen(command, stdin=theirs, env=TUNING | _USUAL, start_new_session=True)
    atexit.register(lambda: (ours.shutdown(socket.SHUT_RDWR), process.wait()))
    return ours


class WarmCommand:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, cwd, environment, stdout, mark):
        self.returncode = None
        self._output, output = os.pipe()
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        os.umask(umask := os.umask(0))
        with theirs:
            request = json.dumps([arguments, str(cwd), environment, mark, umask]).encode()
            descriptors = [theirs.fileno(), output if stdout == subprocess.PIPE else stdout]
            socket.send_fds(_server(), [request], descriptors)
        os.close(output)
        self.pid = int(self._news.recv(32))

    def poll(self):
        return self.wait() if self.returncode is None and _is_ready(self._news, 0) else self.returncode

    def wait(self):
        if self.returncode is None:
            with self._news:
                self.returncode = int(self._news.recv(32))
        return self.returncode

    def communicate(self, timeout):
        deadline, data = time.monotonic() + timeout, b""
        with open(self._output, "rb", buffering=0) as output:
            while _is_ready(output, max(0, deadline - time.monotonic())):
                if not (chunk := output.read(1 << 16)):
                    self.wait()
                    return data.decode(errors="replace"), None
                data += chunk
        raise subprocess.TimeoutExpired("kconform", timeout, data)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _is_ready(file, seconds):
    return bool(select.select([file], [], [], seconds)[0])


def _preload():
    import pytest  # noqa: F401
    import torch.fx.experimental.symbolic_shapes  # noqa: F401
    import xdist.plugin  # noqa: F401

    import kconform.plugin.recording
    import kconform.worker.serve
    from kconform.stream import normal_quantiles
    from kconform.suite.discovery import Suites
    from kconform.verdict.cache import engine_hash

    kconform.reports.preload()
    normal_quantiles()
    engine_hash()
    for name in (suites := Suites()).op_names():
        suites.op(name)
    gc.freeze()


def _serve(requests):
    # Nothing waits for the waiters.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(requests, 1 << 20, 2))[0]:
        news, output = received[1]
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if (pid := os.fork()) == 0:
                _become_command(news, output, *json.loads(received[0]))
            os.close(output)
            with suppress(OSError):
                os.write(news, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        os.close(news)
        os.close(output)


def _become_command(news, output, arguments, cwd, environment, mark, umask):
    code = 1
    try:
        os.setsid()
        resource.setrlimit(MARK, (mark, resource.getrlimit(MARK)[1]))
        os.write(news, b"%d" % os.getpid())
        for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
            os.dup2(descriptor, number)
        os.close(news)
        os.close(output)
        os.chdir(cwd)
        os.umask(umask)
        os.environ.clear()
        os.environ.update(environment | {RESTARTED: "1"})
        sys.path[0], sys.argv[1:] = cwd, arguments
        sys.orig_argv = [sys.executable, "-m", "kconform", *arguments]
        runpy.run_module("kconform", run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        code = int(ended.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        os._exit(code)


if __name__ == "__main__":
    _preload()
    _serve(socket.socket(fileno=0))
    os._exit(0)
