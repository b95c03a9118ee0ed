"""A line now and then, from a command that would otherwise be silent for long."""

from __future__ import annotations

import time
from collections.abc import Callable

import click

from kconform.progress import time_left

_QUIET_SECONDS = 10.0


def occasional_progress(action: str) -> Callable[[int, int], None]:
    """Gives a function to call with how many cases are done, and of how many."""
    started = quiet_since = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal quiet_since
        if (now := time.monotonic()) - quiet_since >= _QUIET_SECONDS:
            quiet_since = now
            left = time_left(now - started, done, total - done)
            click.echo(f"{action} {done:,} of {total:,} cases, {left}", err=True)

    return progress
