"""What a worker and its parent share: JSON messages, and a note of what the worker is doing."""

from __future__ import annotations

import json
import os
import socket
import struct
import time
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

Message = dict[str, Any]

PHASES = ("starting", "preparing", "forward", "backward", "judging", "idle")
KERNEL_PHASES = ("forward", "backward")
_NOTE = struct.Struct("Bd")


def send(connection: Connection, message: Message, attached: socket.socket | None = None) -> None:
    """An attached socket arrives as the message's "descriptor"."""
    marked = message | {"descriptor": None} if attached else message
    connection.send_bytes(json.dumps(marked, default=str).encode())
    if attached:
        send_handle(connection, attached.fileno(), 0)


def receive(connection: Connection) -> Message:
    message: Message = json.loads(connection.recv_bytes())
    if "descriptor" in message:
        message["descriptor"] = recv_handle(connection)
    return message


def write_phase(descriptor: int, phase: str) -> None:
    """A file rather than a message, so that the parent need not wake for it."""
    os.pwrite(descriptor, _NOTE.pack(PHASES.index(phase), time.monotonic()), 0)


def read_phase(descriptor: int) -> tuple[str, float]:
    """The phase, and how many seconds it has lasted."""
    index, since = _NOTE.unpack(os.pread(descriptor, _NOTE.size, 0))
    return PHASES[index], time.monotonic() - since
