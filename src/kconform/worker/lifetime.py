"""Tying a process's life to its parent's, so that none outlives a run. Only Linux has the means."""

from __future__ import annotations

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Whatever a kernel starts, even as a daemon, then stays among this process's descendants."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
