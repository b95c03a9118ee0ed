"""A watched process's line to its judge."""

from __future__ import annotations

import os
import pickle
import socket
import sys
import threading
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any

import torch

from kconform.backend import Session
from kconform.capture.call import Call

_SOCKET_BUFFER = 1 << 22


class Link:
    """Each call is sent before the script goes on, so that the script's death loses none."""

    def __init__(self, address: str, session: Session) -> None:
        self._address, self._session = address, session
        self._connection: Connection | None = None
        self.is_closed = False
        self.restart()

    def restart(self) -> None:
        """In a forked child, which gets a judge of its own."""
        if self._connection:
            self._connection.close()
        self._connection, self._lock = None, threading.RLock()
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
        if self._connection:
            self._send_counts()
            self._connection.close()
        self.is_closed = True

    def _send_counts(self) -> None:
        self._send(("counts", self.calls, dict(self._refused)))

    def _send(self, message: object) -> None:
        data = pickle.dumps(message, 5)
        with self._lock:
            if self.is_closed:
                return
            # Until it is all sent: after an interrupt, the rest of the stream would be misread.
            self.is_closed = True
            try:
                (self._connection or self._connect()).send_bytes(data)
            except OSError:
                # The watch is over, or its judge has died. The script goes on either way.
                return
            self.is_closed = False

    def _connect(self) -> Connection:
        with socket.socket(socket.AF_UNIX) as line:
            line.setblocking(True)
            line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            line.connect(self._address)
            self._connection = Connection(line.detach())
        self._connection.send_bytes(pickle.dumps(self._introduction()))
        return self._connection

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
