"""A reproducer's first process. It runs the kernel in a child, so that it outlives a crash or a hang."""

from __future__ import annotations

import argparse
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from kconform.repro.runtime.result_text import details, remarks
from kconform.worker.lifetime import die_with_parent

PASSES, FAILS, CANNOT_RUN = 0, 1, 2

Ending = tuple[int, str]
"""An exit code, and what to print."""
Job = Callable[[Callable[[str], object]], Ending]
"""One process's work. It tells the function that it is given of each phase."""
_MISSING_LIBRARY = ("raised ModuleNotFoundError", "raised ImportError")


def main(home: Path, settings: Mapping[str, Any], recordings: Sequence[dict[str, Any]]) -> int:
    parser = argparse.ArgumentParser(description="Exits 1 if the kernel fails, 0 if not, 2 if it cannot run.")
    parser.add_argument("--device", default=",".join(settings["devices"]), help="one for each rank")
    parser.add_argument("--timeout", type=float, default=settings["timeout"], help="seconds for one call")
    parser.add_argument("--in-process", action="store_true", help="call the kernel here, for a debugger")
    options = parser.parse_args()
    settings = {**settings, "devices": options.device.split(",")}
    if len(settings["devices"]) != len(recordings):
        parser.error(f"this case runs in {len(recordings)} process(es), and --device names a device for each")
    if options.in_process and len(recordings) > 1:
        parser.error("--in-process cannot run a case across ranks")
    if not options.timeout > 0:
        parser.error("--timeout takes a number of seconds above 0")

    jobs = [partial(_examine, home, settings, rank, each) for rank, each in enumerate(recordings)]
    code, text = jobs[0](lambda phase: None) if options.in_process else _supervise(jobs, options.timeout)
    for log in sorted(home.glob("*.log")):
        print(log.read_text(errors="replace"), end="")
    print({PASSES: "PASSES", FAILS: "FAILS", CANNOT_RUN: "CANNOT RUN"}[code] + ": " + text)
    return code


def _examine(
    home: Path, settings: Mapping[str, Any], rank: int, recording: Any, enter: Callable[[str], object]
) -> Ending:
    try:
        # Not before now: a process that has imported torch should not fork the ranks.
        if "call" in recording:
            from kconform.repro.runtime.saved_call import replay
        else:
            from kconform.repro.runtime.replay import replay

        result = replay(home, settings, rank, recording, enter)
    except BaseException as error:
        traceback.print_exc()
        return CANNOT_RUN, f"{type(error).__name__}: {error}"
    code, message = {"passed": PASSES, "failed": FAILS}.get(result["status"], CANNOT_RUN), result["message"]
    if any(sign in message and sign not in settings["raised"] for sign in _MISSING_LIBRARY):
        return CANNOT_RUN, message
    # A fault in the gradients is not mended by refusing them.
    if code == PASSES and "backward_declined" in result and not settings["backward_declined"]:
        code, message = CANNOT_RUN, "only the forward was checked, and it passes"
    opening = f"({result['check']}) {message}" if result["check"] else message or "every check holds"
    return code, "\n".join([opening, *remarks(result), *details(result)])


def _work(job: Job, parent: Connection) -> None:
    os.setsid()
    die_with_parent()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    ending = job(parent.send)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    parent.send(ending)
    # A rank that left now would make its peers raise.
    while True:
        signal.pause()


class _Child:
    def __init__(self, job: Job, label: str) -> None:
        self.connection, theirs = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=_work, args=(job, theirs))
        self._process.start()
        theirs.close()
        self._label, self._phase, self._since = label, "starting", time.monotonic()

    def ending(self, timeout: float) -> Ending | None:
        """None while it is at work."""
        status = self._process.exitcode
        with suppress(EOFError, OSError):
            while self.connection.poll():
                if not isinstance(message := self.connection.recv(), str):
                    return message[0], self._label + message[1] if message[0] else message[1]
                self._phase, self._since = message, time.monotonic()
        if status is not None:
            death = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else ""
            when = {"starting": "before the kernel ran", "judging": "after the kernel returned"}
            text = f"{death or f'exited with code {status}'} {when.get(self._phase, f'in the {self._phase}')}"
            return CANNOT_RUN if self._phase == "starting" else FAILS, f"{self._label}the process {text}"
        if self._phase in ("forward", "backward") and time.monotonic() - self._since > timeout:
            self.signal(signal.SIGUSR1, os.kill)
            time.sleep(0.2)
            return FAILS, f"{self._label}the kernel's {self._phase} did not finish within {timeout:g} s"
        return None

    def signal(self, number: int, send: Callable[[int, int], None]) -> None:
        if self._process.pid:
            with suppress(OSError):
                send(self._process.pid, number)


def _supervise(jobs: Sequence[Job], timeout: float) -> Ending:
    """The first ending that is not a pass, or else the last."""
    children: list[_Child] = []
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(CANNOT_RUN))
    try:
        for rank, job in enumerate(jobs):
            children.append(_Child(job, f"rank {rank}: " if len(jobs) > 1 else ""))
        busy = list(children)
        while True:
            wait([child.connection for child in busy], 0.2)
            for child in list(busy):
                if ending := child.ending(timeout):
                    busy.remove(child)
                    if ending[0] != PASSES or not busy:
                        return ending
    finally:
        for child in children:
            child.signal(signal.SIGKILL, os.killpg)
            child.signal(signal.SIGKILL, os.kill)
