"""The process that forks a judge for each watched process, and writes the reports at the end.

It outlives the script, so that what was sent is judged however the script ends.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import socket
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from kconform.capture.judging.ledger import Ledger
from kconform.capture.options import Options
from kconform.capture.session import ENDED_WELL, results_files
from kconform.errors import InputError
from kconform.reports import write_folder_reports
from kconform.results.store import read_run
from kconform.results.writer import ResultsWriter
from kconform.suite.discovery import Suites


def main(options_text: str, listening: int, ending: int) -> NoReturn:
    """`ending` is a pipe that tells how the script ended, or just closes if the watch itself was killed."""
    options, listener = Options.from_text(options_text), socket.socket(fileno=listening)
    gc.freeze()
    while listener in select.select([listener, ending], [], [])[0]:
        peer, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _judge(options, peer, ending)
        peer.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    listener.close()
    os.unlink(options.address)
    os.rmdir(os.path.dirname(options.address))
    # While the judges finish.
    from kconform.reports import build  # noqa: F401

    with suppress(ChildProcessError):
        while True:
            os.wait()
    _conclude(options, os.read(ending, 4096).decode(errors="replace") or "was killed")
    os._exit(0)


def _conclude(options: Options, ending: str) -> None:
    files = results_files(options)
    for path in files if ending != ENDED_WELL else ():
        # With no count of its cases, every reader takes it for a run that was cut short.
        writer = ResultsWriter(path, header := read_run(path), resume=True)
        for key in ("planned", "selection_hash"):
            header.pop(key, None)  # type: ignore[misc]
        header["watch"]["ended"] = ending
        writer.restate(header)
        writer.close()
    for note in write_folder_reports(Path(options.out), files)[1] if files else ():
        print(f"kconform: {note}", file=sys.stderr, flush=True)


def _judge(options: Options, peer: socket.socket, ending: int) -> NoReturn:
    try:
        threading.Thread(target=_hang_up_at_the_end, args=(peer, ending), daemon=True).start()
        messages = map(pickle.loads, _Inbox(Connection(os.dup(peer.fileno())), options.queue_bytes))
        if process := next(messages, None):
            ledger = Ledger(options, Suites(options.suites), process)
            for kind, ledger.calls, content in messages:
                if kind == "call":
                    ledger.add(content)
                else:
                    ledger.refused = content
            ledger.close()
    except (InputError, OSError) as error:
        print(f"kconform: the judging has stopped: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _hang_up_at_the_end(peer: socket.socket, ending: int) -> None:
    """A daemon of the script's may live on. What it has sent can still be read."""
    select.select([ending], [], [])
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RD)


class _Inbox:
    """Reads ahead, so that the script need not wait for each verdict. Past `room` bytes, it has to."""

    def __init__(self, connection: Connection, room: int) -> None:
        self._connection, self._room = connection, room
        self._waiting: deque[bytes] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def __iter__(self) -> Iterator[bytes]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                self._room += len(message := self._waiting.popleft())
                self._changed.notify()
            if not message:
                return
            yield message

    def _read(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._put(self._connection.recv_bytes())
        finally:
            self._put(b"")

    def _put(self, message: bytes) -> None:
        with self._changed:
            self._waiting.append(message)
            self._room -= len(message)
            self._changed.notify()
            self._changed.wait_for(lambda: self._room > 0)
