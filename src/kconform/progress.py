"""A long job's progress, with an estimate: a bar on a terminal, else a line now and then."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from kconform.text import clean

Status = Callable[[], tuple[float, str]]
"""Gives the share of the job that is done, and some words on it. Another thread calls it."""

_BAR_SECONDS = 0.1
# Between these, lines grow rarer as the job goes on.
_LEAST_GAP, _MOST_GAP = 5.0, 60.0


def duration(seconds: float) -> str:
    if (whole := round(seconds)) < 100:
        return f"{whole} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def time_left(seconds: float, done: float, to_do: float) -> str:
    return f"about {duration(seconds * to_do / done)} left" if done > 0 else "no estimate yet"


class Progress:
    """A context manager. A thread shows the progress, so that it goes on through a long step."""

    def __init__(self, status: Status, stream: TextIO) -> None:
        self._status, self._stream = status, stream
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Progress:
        self._started, self._first_share = time.monotonic(), self._status()[0]
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def _show(self) -> None:
        # The job outlives a reader that has gone.
        with suppress(OSError):
            (self._draw_bar if self._stream.isatty() else self._write_lines)()

    def _write_lines(self) -> None:
        while not self._ended.wait(min(max(_LEAST_GAP, self._elapsed / 2), _MOST_GAP)):
            share, times, words = self._now()
            print(f"[{int(share * 100):3}%] {times}: {words}", file=self._stream, flush=True)

    def _draw_bar(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        text = progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
        )
        with progress.Progress(
            progress.BarColumn(20),
            text,
            console=Console(file=self._stream),
            auto_refresh=False,
            expand=True,
            # What the job prints there goes above the bar.
            redirect_stdout=self._stream is sys.stdout,
            redirect_stderr=False,
            transient=True,
        ) as bar:
            task = bar.add_task("", total=1)
            while not self._ended.wait(_BAR_SECONDS):
                share, times, words = self._now()
                bar.update(task, completed=share, description=f"{times}: {words}", refresh=True)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _now(self) -> tuple[float, str, str]:
        (share, words), elapsed = self._status(), self._elapsed
        left = time_left(elapsed, share - self._first_share, 1 - share)
        return share, f"{duration(elapsed)}, {left}", clean(words)
