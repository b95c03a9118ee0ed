"""A watched process's line to its judge."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections import Counter
from typing import Any

import torch

from kconform.backend import Session
from kconform.capture.call import Call
from kconform.capture.options import Options
from kconform.capture.spool import SpoolWriter


class Link:
    """Each call is sent before the script goes on, so that the script's death loses none."""

    def __init__(self, options: Options, session: Session) -> None:
        self._options, self._session = options, session
        self._spool: SpoolWriter | None = None
        self.is_closed = False
        self.restart()

    def restart(self) -> None:
        """In a forked child, which gets a judge of its own."""
        if self._spool:
            self._spool.close()
        self._spool, self._lock = None, threading.RLock()
        self.calls = 0
        self._refused: Counter[tuple[str, str]] = Counter()

    def send(self, call: Call) -> None:
        self._send(("call", self.calls, call))

    def refused(self, function: str, reason: str) -> bool:
        """Counts a call that cannot be judged. True for the first of its kind."""
        self._refused[function, reason] += 1
        if (count := self._refused[function, reason]) > 1 and count.bit_count() == 1:
            self._send_counts()
        return count == 1

    def close(self) -> None:
        if self._spool:
            self._send_counts()
            self._spool.close()
        self.is_closed = True

    def _send_counts(self) -> None:
        self._send(("counts", self.calls, dict(self._refused)))

    def _send(self, message: object) -> None:
        data = pickle.dumps(message, 5)
        with self._lock:
            if self.is_closed:
                return
            try:
                if self._spool is None:
                    self._spool = SpoolWriter(self._options.address, self._options.queue_bytes)
                    self._spool.write(pickle.dumps(self._introduction()))
                self._spool.write(data)
            except BaseException as error:
                # After half a message, the rest would be misread. The script goes on unwatched.
                self.is_closed = True
                if self._spool:
                    self._spool.break_off()
                if not isinstance(error, OSError):
                    raise
                if not isinstance(error, (ConnectionError, FileNotFoundError)):
                    print(f"kconform: the watch has stopped: {error}", file=sys.stderr)

    def _introduction(self) -> dict[str, Any]:
        rank = os.environ.get("RANK", "")
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank = str(torch.distributed.get_rank())
        return {
            "pid": os.getpid(),
            "rank": int(rank) if rank.isdecimal() else None,
            "program": os.path.basename(next(iter(sys.argv), "")),
            "session": self._session,
        }
