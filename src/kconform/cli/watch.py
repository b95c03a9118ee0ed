"""`kconform watch`."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import psutil

from kconform.capture.options import DEFAULT_DISK, DEFAULT_MEMORY, LEAST_MEMORY
from kconform.capture.request import watch_options
from kconform.capture.session import ENDED_WELL, WatchSession
from kconform.cli.options import run_options
from kconform.errors import InputError, Place
from kconform.worker.process import cause_of_death

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_HELP = {
    "--backend": "Run this backend's set-up in the script's processes, and use its bindings.",
    "--device": "Judge only the calls on this type of device. Default: all.",
    "--op": "Judge only this op, such as aten::mm or mm, or those matching this glob; repeatable.",
    "--label": "Names the results files. Default: watch.",
    "--require-all": "Every call that did not pass is a finding.",
}


@click.command("watch", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for python -m.")
@run_options("--out", "--suite", *_HELP, helps=_HELP)
@click.option(
    "--cases", metavar="FILE", type=click.Path(path_type=Path), help="Write the shapes as a case file."
)
@click.option("--every-call", is_flag=True, help="Judge all calls, not a sample of them.")
@click.option("--reduced", metavar="MODE", multiple=True, help="Allow for tf32 or fp8_sums in all products.")
@click.option(
    "--memory",
    type=click.IntRange(LEAST_MEMORY),
    default=DEFAULT_MEMORY,
    metavar="MIB",
    help=f"The memory budget of each process's judge. Default: {DEFAULT_MEMORY}.",
)
@click.option(
    "--disk",
    type=click.IntRange(1),
    default=DEFAULT_DISK,
    metavar="MIB",
    help=f"The disk budget of each process's results and saved calls. Default: {DEFAULT_DISK}.",
)
def command(
    program: str, arguments: tuple[str, ...], is_module: bool, cases: Path | None, **given: Any
) -> None:
    """Run a script, judge each op's calls on their own inputs, and name the first wrong one.

    SCRIPT is a Python file, or a command such as torchrun. All that follows it goes to it.
    """
    words = [*_command(program, is_module), *arguments]
    options = watch_options(
        given.pop("out"),
        given.pop("backend"),
        given.pop("suite"),
        given.pop("device") or "",
        given.pop("op"),
        given.pop("reduced"),
        **given | {"label": given["label"] or "watch"},
    )
    session = WatchSession(options, cases)
    # Importing kconform has turned the vendors' extensions off, and the script may count on them.
    environment = {name: value for name, value in os.environ.items() if name != _AUTOLOAD}
    environment |= {name: value for name, value in psutil.Process().environ().items() if name == _AUTOLOAD}
    watched = session.finish(_run(words, {"PYTHONFAULTHANDLER": "1", **environment, **session.variables}))
    watched.show()
    sys.exit(watched.exit_code)


def _command(program: str, is_module: bool) -> list[str]:
    if is_module:
        return [sys.executable, "-m", program]
    if not program.endswith(".py") and (found := shutil.which(program)):
        return [found]
    if not os.path.exists(program):
        raise InputError("no such script or command", Place(Path(program)))
    return [sys.executable, "--", program]


def _run(words: Sequence[str], environment: dict[str, str]) -> str:
    """How the script ended."""
    try:
        script = subprocess.Popen(words, env=environment, close_fds=False)
    except OSError as error:
        return f"could not start: {error.strerror}"

    def pass_on(number: int, _: object) -> None:
        # A terminal sends its Ctrl-C to the script too.
        if number != signal.SIGINT or not os.isatty(0):
            script.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    status = script.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return cause_of_death(status) if status else ENDED_WELL
