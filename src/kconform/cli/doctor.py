"""`kconform doctor`."""

from __future__ import annotations

import sys

import click

from kconform.cli.list import detail
from kconform.cli.options import run_options
from kconform.exit_codes import NOT_VERIFIED
from kconform.flags import read_devices
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.worker.process import ask_once


@click.command("doctor")
@run_options("--backend", "--device", "--suite")
def command(backend: tuple[str, ...], device: str | None, suite: tuple[str, ...]) -> None:
    """Start each backend, and show whether it is usable here: its device, versions and ops.

    Exits 3 if a backend that --backend names cannot start.
    """
    suites = Suites(suite)
    asked = suites.backend_names(backend)
    options = RunnerOptions(next(iter(read_devices(device or "")), None))
    usable = [_examine(suites, name, options) for name in asked or sorted(suites.modules("backends"))]
    if asked and not all(usable):
        sys.exit(NOT_VERIFIED)


def _examine(suites: Suites, name: str, options: RunnerOptions) -> bool:
    runner = BackendRunner(suites, name, options)
    runner.close()
    info = runner.info
    if usable := "unavailable" not in info:
        click.echo(f"{name}: {click.style('usable', fg='green')}")
        detail("device", f"{info['device']}, {info['device_name']}")
        detail("versions", ", ".join(f"{library} {version}" for library, version in info["versions"].items()))
        detail("switches", ", ".join(f"{switch}={value}" for switch, value in info["precision"].items()))
        detail("emulated", "; ".join(info["emulation"]))
        detail("patches", "; ".join(info["patches"]))
        for dtype, reason in info["refused_dtypes"].items():
            detail("refuses", f"{dtype}: {reason}")
    else:
        click.echo(f"{name}: {click.style('not usable', fg='yellow')}: {info['unavailable']}")
        info = ask_once({"do": "describe", "suites": list(map(str, suites.private)), "backend": name})
    detail("ops", ", ".join(sorted(info.get("kernels", ()))))
    return usable
