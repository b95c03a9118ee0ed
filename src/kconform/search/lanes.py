"""A thread for each worker. The threads only wait for their workers; all decisions stay with the caller."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from kconform.run.execution import BackendRun

Job = Callable[[BackendRun], Callable[[], None]]
"""Runs in a lane, and gives what the caller's thread is to do afterwards."""

_POLL_SECONDS = 0.2


class Lanes:
    def __init__(self, runs: Sequence[BackendRun]) -> None:
        self._count = len(runs)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Callable[[], None] | Exception] = queue.SimpleQueue()
        self.busy = 0
        for run in runs:
            # A hung kernel must not keep an interrupted search from ending.
            threading.Thread(target=self._serve, args=(run,), daemon=True).start()

    @property
    def has_room(self) -> bool:
        return self.busy < self._count

    def submit(self, job: Job) -> None:
        self.busy += 1
        self._jobs.put(job)

    def finish_one(self) -> None:
        """Returns after a moment, whether or not a job has ended."""
        with suppress(queue.Empty):
            then = self._done.get(timeout=_POLL_SECONDS)
            self.busy -= 1
            if isinstance(then, Exception):
                raise then
            then()

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _serve(self, run: BackendRun) -> None:
        while job := self._jobs.get():
            try:
                self._done.put(job(run))
            except Exception as error:
                self._done.put(error)
