"""Starting the command's process: its encoding, and one import of torch for it and for all its workers."""

from __future__ import annotations

import gc
import io
import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from kconform.exit_codes import NOT_VERIFIED

RESTARTED = "KCONFORM_RESTARTED"
"""In the environment of a command that has started again, with a worker's settings."""


def _is_the_command() -> bool:
    """Not if another program calls it: that one cannot be started again, and may have used torch."""
    program = Path(sys.argv[0])
    is_ours = program.name == "kconform" or program.parts[-2:] == ("kconform", "__main__.py")
    return is_ours and sys.argv[1:] == sys.orig_argv[1 - len(sys.argv) :]


def _restart(option: str, environment: Mapping[str, str]) -> NoReturn:
    os.execve(sys.executable, [sys.executable, option, *sys.orig_argv[1:]], environment)


def take_any_letters() -> None:
    """Paths, labels and messages may hold letters that the locale lacks."""
    # Under ASCII, pytest-xdist cannot pass such a path on, and a kernel that prints one raises.
    if sys.getfilesystemencoding() == "ascii" and _is_the_command():
        _restart("-Xutf8", {**os.environ, "PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def restart_as_a_worker() -> None:
    """Gives the process a worker's settings, which glibc and Python read only as a process starts.

    Call it before any output, and before torch or a suite is imported.
    """
    from kconform.worker.process import TUNING

    if _is_the_command() and not os.environ.pop(RESTARTED, None):
        _restart("-u", {**TUNING, **os.environ, RESTARTED: "1"})


def seldom_collect_garbage() -> None:
    """For a command that merges results: nearly all that it makes lasts to its end."""
    gc.set_threshold(100_000)


def start_supervisor() -> None:
    """As a copy of this process. Call it as early as `restart_as_a_worker`."""
    from kconform.worker.process import ForkedSupervisor, supervisor

    if not _is_the_command():
        supervisor()
        return
    restart_as_a_worker()
    gc.disable()
    try:
        import kconform.worker.serve  # noqa: F401
    except KeyboardInterrupt:
        sys.exit(NOT_VERIFIED)
    except Exception:
        traceback.print_exc()
        sys.exit(NOT_VERIFIED)
    gc.freeze()
    gc.enable()
    supervisor(ForkedSupervisor)
