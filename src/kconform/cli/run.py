"""`kconform run`: a thin front for pytest."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from kconform.cli.options import WithPytestArguments, run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError, Place
from kconform.exit_codes import BAD_INPUT, NO_FINDINGS, NOT_VERIFIED
from kconform.flags import FLAGS, PROFILE_FLAGS
from kconform.reports import has_pytest_html
from kconform.run.options import request_of
from kconform.worker.hosts.torchrun import current_job

# No other project's configuration, conftest.py or plugin applies: they may claim our options.
_ISOLATION = ("-c", os.devnull, "--noconftest", "--rootdir=.", "--assert=plain", "--kconform-only")
_PLUGINS = ("-pkconform.plugin", "-pxdist", *("-pmetadata", "-phtml") * has_pytest_html())
# Kernels run in the worker, so these plugins have nothing to do, and would take time over each case.
_IDLE = ("logging", "warnings", "unraisableexception", "threadexception", "unittest")
_QUICK = ("-pkconform.plugin.quick_protocol", *(f"-pno:{name}" for name in _IDLE))
_BRIEF = ("-q", "--tb=no", "-rN")


@click.command("run", cls=WithPytestArguments, options_metavar="[OPTIONS] [-- PYTEST_ARGS]")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@run_options()
@run_options("--profile", "--feature", "--dtype")
@click.option(
    "-k", "keyword", metavar="EXPRESSION", help="Only the cases whose id or tags match, as in pytest."
)
@click.option("-n", "processes", metavar="COUNT", help="Run in this many processes, with pytest-xdist.")
@click.pass_context
def command(
    context: click.Context,
    /,
    paths: tuple[str, ...],
    keyword: str | None,
    processes: str | None,
    **options: Any,
) -> None:
    """Run cases on backends, and write the reports.

    PATH is a case file or a folder of them; without one, every suite's cases run.
    """
    # Another host's bad input goes to the first host, which would otherwise wait for it.
    assists = (job := current_job()) is not None and not job.is_first
    for path in () if assists else paths:
        if not os.path.exists(path) and not os.path.exists(path.partition("::")[0]):
            raise InputError("no such file or folder", Place(Path(path)))
    arguments = [*_ISOLATION, *_PLUGINS, *_BRIEF, *map(_plain_path, paths)]
    for flag in (*FLAGS, *PROFILE_FLAGS):
        if (value := options[flag.name]) not in (None, False, ()):
            values = value if flag.repeats else [value]
            arguments += [f"{flag.option}={each}" if flag.metavar else flag.option for each in values]
    arguments += (["-k", keyword] if keyword else []) + (["-n", processes] if processes else [])
    if not context.obj:
        arguments += _QUICK
        if not assists:
            # So that a misspelt option is refused before torch is imported.
            request_of(options, list(map(Path, paths)))
    start_supervisor()
    sys.exit(_run_pytest([*arguments, *context.obj], assists))


def _plain_path(path: str) -> str:
    """pytest would read more arguments from a file whose name follows an @."""
    return f"./{path}" if path.startswith("@") else path


def _run_pytest(arguments: list[str], assists: bool) -> int:
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    class Capture:
        recording: Any = None

        def pytest_sessionstart(self, session: pytest.Session) -> None:
            self.recording = session.config.pluginmanager.get_plugin("kconform-recording")

    capture = Capture()
    status = pytest.main(arguments, plugins=[capture])
    if assists:
        return int(status)
    if capture.recording is not None and capture.recording.exit_code is not None:
        return int(capture.recording.exit_code)
    if status in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
        return NOT_VERIFIED
    return NO_FINDINGS if status == pytest.ExitCode.OK else BAD_INPUT
