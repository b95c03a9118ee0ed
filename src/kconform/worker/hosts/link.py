"""The connection between the first host and an agent: lines of JSON, and a heartbeat each way."""

from __future__ import annotations

import json
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe

from kconform.worker.channel import Message

_HEARTBEAT_SECONDS = 1.0
_MOST_BYTES = 1 << 26


class HostLost(Exception):
    """Its text is a sentence that names the host."""


class LinkBroken(Exception):
    """Its text is the cause."""


class Link:
    def __init__(self, peer: socket.socket) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.own_address: str = peer.getsockname()[0]
        self._socket, self._lines = peer, peer.makefile("rb")
        self._sending = threading.Lock()
        self.ended = threading.Event()
        self.cause = ""
        """Why it has ended."""

    def send(self, message: Message) -> None:
        """Never raises: whoever listens finds a broken link."""
        with self._sending, suppress(OSError):
            self._socket.sendall(json.dumps(message, default=str).encode() + b"\n")

    def receive(self, seconds: float, most_bytes: int = _MOST_BYTES) -> Message:
        try:
            self._socket.settimeout(seconds)
            if not (line := self._lines.readline(most_bytes)):
                raise ConnectionResetError
            message = json.loads(line)
        except TimeoutError:
            raise LinkBroken(f"it sent nothing for {seconds:g} s") from None
        except OSError:
            raise LinkBroken("its connection closed") from None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise LinkBroken("it sent something that is not a message")
        return message

    def listen(self, silence: float, deliver: Callable[[Message], None]) -> None:
        """Calls `deliver` from a thread for each message, and with an empty one when the link ends."""
        threading.Thread(target=self._read, args=(silence, deliver), daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        with self._sending:
            self._socket.close()

    def _read(self, silence: float, deliver: Callable[[Message], None]) -> None:
        try:
            while True:
                if message := self.receive(silence):
                    deliver(message)
        except LinkBroken as error:
            self.cause = str(error)
        except (KeyError, TypeError):
            self.cause = "it sent a message that makes no sense here"
        finally:
            self.ended.set()
            deliver({})

    def _beat(self) -> None:
        while not self.ended.wait(_HEARTBEAT_SECONDS):
            self.send({})


class Inbox:
    """Messages from a link's thread, for one that waits on connections."""

    def __init__(self) -> None:
        self.connection, self._bell = Pipe(duplex=False)
        self._messages: deque[Message] = deque()
        self._lock = threading.Lock()

    def put(self, message: Message) -> None:
        with self._lock, suppress(OSError):
            self._messages.append(message)
            self._bell.send_bytes(b"")

    def take(self, seconds: float = 0) -> Message | None:
        if not self.connection.poll(seconds):
            return None
        self.connection.recv_bytes()
        return self._messages.popleft()

    def close(self) -> None:
        self.connection.close()
        with self._lock:
            self._bell.close()
