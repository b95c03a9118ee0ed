"""A reproducer's first process. It runs the kernel in a child, so that it outlives a crash or a hang."""

from __future__ import annotations

import argparse
import ctypes
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

PACKAGE = "carried"
"""The name under which a reproducer unpacks its files."""
PASSES, FAILS, CANNOT_RUN = 0, 1, 2

Data = Mapping[str, Any]
Ending = tuple[int, str]
"""An exit code, and what to print."""
_PR_SET_PDEATHSIG = 1
_IN_KERNEL = ("forward", "backward")


def main(settings: Data, ranks: Sequence[Data]) -> int:
    parser = argparse.ArgumentParser(description="Exits 1 if the kernel fails, 0 if not, 2 if it cannot run.")
    parser.add_argument("--device", default=",".join(settings["devices"]), help="one for each rank")
    parser.add_argument("--timeout", type=float, default=settings["timeout"], help="seconds for one call")
    parser.add_argument("--in-process", action="store_true", help="start no child, for a debugger's sake")
    options = parser.parse_args()
    settings = {**settings, "devices": options.device.split(",")}
    if len(settings["devices"]) != len(ranks) or (options.in_process and len(ranks) > 1):
        parser.error(f"this case runs in {len(ranks)} process(es), and --device names a device for each")

    if options.in_process:
        code, text = _examine(settings, 0, ranks[0], lambda phase: None)
    else:
        code, text = _supervise(settings, ranks, options.timeout)
    print({PASSES: "PASSES", FAILS: "FAILS", CANNOT_RUN: "CANNOT RUN"}[code] + ": " + text)
    return code


def _examine(settings: Data, rank: int, data: Data, enter: Callable[[str], object]) -> Ending:
    try:
        from kconform.repro.standalone.replay import replay

        status, text = replay(Path(__file__).resolve().parents[2], settings, rank, data, enter)
    except BaseException as error:
        traceback.print_exc()
        return CANNOT_RUN, f"{type(error).__name__}: {error}"
    return {"passed": PASSES, "failed": FAILS}.get(status, CANNOT_RUN), text


def _child(settings: Data, rank: int, data: Data, parent: Connection) -> None:
    os.setsid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    ending = _examine(settings, rank, data, parent.send)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    parent.send(ending)
    # A rank that left now would make its peers raise.
    while True:
        signal.pause()


@dataclass
class _Child:
    process: multiprocessing.process.BaseProcess
    connection: Connection
    label: str
    phase: str = "starting"
    since: float = field(default_factory=time.monotonic)

    def ending(self, timeout: float) -> Ending | None:
        """None while it is at work."""
        alive = self.process.is_alive()
        with suppress(EOFError, OSError):
            while self.connection.poll():
                if not isinstance(message := self.connection.recv(), str):
                    return message[0], self.label + message[1]
                self.phase, self.since = message, time.monotonic()
        if not alive:
            status = self.process.exitcode or 0
            death = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else ""
            when = {"starting": "before the kernel ran", "judging": "after the kernel returned"}
            text = f"{death or f'exited with code {status}'} {when.get(self.phase, f'in the {self.phase}')}"
            return CANNOT_RUN if self.phase == "starting" else FAILS, f"{self.label}the process {text}"
        if self.phase in _IN_KERNEL and time.monotonic() - self.since > timeout:
            self.signal(signal.SIGUSR1, os.kill)
            time.sleep(0.2)
            return FAILS, f"{self.label}the kernel's {self.phase} did not finish within {timeout:g} s"
        return None

    def signal(self, number: int, send: Callable[[int, int], None]) -> None:
        if self.process.pid:
            with suppress(OSError):
                send(self.process.pid, number)


def _supervise(settings: Data, ranks: Sequence[Data], timeout: float) -> Ending:
    # torch is not imported yet, so forking is safe.
    context = multiprocessing.get_context("fork")
    children: list[_Child] = []
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(CANNOT_RUN))
    try:
        for rank, data in enumerate(ranks):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(settings, rank, data, theirs))
            children.append(_Child(process, ours, f"rank {rank}: " if len(ranks) > 1 else ""))
            process.start()
            theirs.close()
        busy = list(children)
        while busy:
            wait([child.connection for child in busy], 0.2)
            for child in list(busy):
                if (ending := child.ending(timeout)) and ending[0] != PASSES:
                    return ending
                if ending:
                    busy.remove(child)
        return PASSES, "every check holds"
    finally:
        for child in children:
            child.signal(signal.SIGKILL, os.killpg)
            child.signal(signal.SIGKILL, os.kill)
