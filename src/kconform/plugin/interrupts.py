"""Ctrl-C and SIGTERM, which both stop a run, though never in the middle of writing a result."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


class Interrupts:
    def __init__(self, config: pytest.Config) -> None:
        self._deferring = False
        self._pending = False
        if threading.current_thread() is not threading.main_thread():
            return
        # A CI job is cancelled with SIGTERM, and deserves its reports as much as after Ctrl-C.
        self._previous = {each: signal.signal(each, self._handle) for each in (signal.SIGINT, signal.SIGTERM)}
        config.add_cleanup(self._uninstall)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self._pending:
            self._pending = False
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        if not self._deferring:
            raise KeyboardInterrupt
        self._pending = True

    def _uninstall(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
