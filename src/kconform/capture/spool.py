"""Messages from a watched process to its judge, through temporary files that have no name.

A write to a file never waits for the reader, and outlasts the writer. The socket only hands the files over.
"""

from __future__ import annotations

import os
import select
import socket
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

_LENGTH = struct.Struct("Q")
_NEW_FILE, _DONE, _BROKEN = b"f", b"d", b"!"
_POLL_SECONDS = 0.02


class SpoolWriter:
    """Two files are open at most, so about `room` bytes wait. Beyond that, it waits for the reader."""

    def __init__(self, address: str, room: int) -> None:
        self._socket, self._room = socket.socket(socket.AF_UNIX), room
        self._socket.setblocking(True)
        self._socket.connect(address)
        self._file: BinaryIO | None = None
        self._files = 0

    def write(self, message: bytes) -> None:
        if self._file is None or self._file.tell() > self._room // 2:
            self._file = self._next_file()
        for part in (_LENGTH.pack(len(message)), memoryview(message)):
            while part:
                part = part[self._file.write(part) :]

    def break_off(self) -> None:
        """Tells the reader that messages are missing."""
        with suppress(OSError):
            self._socket.send(_BROKEN)

    def close(self) -> None:
        self._socket.close()
        if self._file:
            self._file.close()

    def _next_file(self) -> BinaryIO:
        if self._files >= 2 and not self._socket.recv(1):
            raise BrokenPipeError
        self._files += 1
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        socket.send_fds(self._socket, [_NEW_FILE], [file.fileno()])
        if self._file:
            self._file.close()
        return file


class SpoolReader:
    def __init__(self, peer: socket.socket, ending: int) -> None:
        """Once `ending` can be read, what has been written is all: a daemon of the script's may live on."""
        self._peer, self._ending = peer, ending
        self.is_whole = True

    def __iter__(self) -> Iterator[bytes]:
        file, position = -1, 0
        while True:
            # First, so that all that was written before this news is read before it is acted on.
            ready = select.select([self._peer.fileno(), self._ending], [], [], _POLL_SECONDS)[0]
            end = os.fstat(file).st_size if file >= 0 else 0
            while position + _LENGTH.size <= end:
                (length,) = _LENGTH.unpack(os.pread(file, _LENGTH.size, position))
                if (start := position + _LENGTH.size) + length > end:
                    break
                yield os.pread(file, length, start)
                position = start + length
            if not ready:
                continue
            if (following := self._next_file() if self._peer.fileno() in ready else None) is None:
                return
            if file >= 0:
                os.close(file)
                with suppress(OSError):
                    self._peer.send(_DONE)
            file, position = following, 0

    def _next_file(self) -> int | None:
        try:
            news, files, _, _ = socket.recv_fds(self._peer, 1, 1)
        except ConnectionResetError:
            return None
        self.is_whole = news != _BROKEN
        return next(iter(files), None)
