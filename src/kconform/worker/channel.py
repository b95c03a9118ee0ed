"""What a worker and its parent share: JSON messages, and a note of what the worker is doing."""

from __future__ import annotations

import json
import os
import struct
import time
from multiprocessing.connection import Connection
from typing import Any

Message = dict[str, Any]

PHASES = ("starting", "preparing", "forward", "backward", "judging", "idle")
KERNEL_PHASES = ("forward", "backward")
_NOTE = struct.Struct("Bd")


def send(connection: Connection, message: Message) -> None:
    connection.send_bytes(json.dumps(message, default=str).encode())


def receive(connection: Connection) -> Message:
    message: Message = json.loads(connection.recv_bytes())
    return message


def write_phase(descriptor: int, phase: str) -> None:
    """A file rather than a message, so that the parent need not wake for it."""
    os.pwrite(descriptor, _NOTE.pack(PHASES.index(phase), time.monotonic()), 0)


def read_phase(descriptor: int) -> tuple[str, float]:
    """The phase, and how many seconds it has lasted."""
    index, since = _NOTE.unpack(os.pread(descriptor, _NOTE.size, 0))
    return PHASES[index], time.monotonic() - since
