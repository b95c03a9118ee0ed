"""`kconform doctor`."""

from __future__ import annotations

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from kconform.cli.list import detail
from kconform.cli.options import run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError
from kconform.exit_codes import NOT_VERIFIED
from kconform.flags import DEFAULT_TIMEOUT, read_devices, read_seconds, split_names
from kconform.results.files import refuse_existing
from kconform.run.request import Request, RunnerOptions
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection
from kconform.worker.process import ask_once

_MINUTES = 4
_HELP = {
    "--backend": "Repeatable. Default: every backend, or with --deep the accelerator found.",
    "--device": "Device, such as cuda:1. With --deep, a list names the devices for groups of ranks.",
    "--op": "With --deep: only the assumptions of this op, family or glob; repeatable.",
    "--timeout": "With --deep: time allowed for one call of a kernel. Default: 300, and 60 for a probe.",
}


@click.command("doctor")
@click.option("--deep", is_flag=True, help="Probe the device, settle the assumptions, and write one file.")
@click.option("--minutes", metavar="M", help=f"With --deep: time for the assumptions. Default: {_MINUTES}.")
@click.option("--out", metavar="FILE", help="With --deep: the file. Default: a new one under reports/.")
@run_options("--backend", "--device", "--op", "--suite", "--timeout", helps=_HELP)
def command(
    backend: tuple[str, ...], device: str | None, suite: tuple[str, ...], deep: bool, **deep_options: Any
) -> None:
    """Start each backend, and show whether it is usable here: its device, versions and ops.

    Exits 3 if a backend that --backend names cannot start. With --deep, exits 1 if a probe or a case fails.
    """
    suites = Suites(suite)
    asked = suites.backend_names(backend)
    devices = read_devices(device or "")
    if deep:
        sys.exit(_examine_deeply(suites, asked, devices, **deep_options))
    if given := [name for name, value in deep_options.items() if value]:
        raise InputError(f"--{given[0]} needs --deep")
    options = RunnerOptions(next(iter(devices), None))
    start_supervisor()
    usable = [_examine(suites, name, options) for name in asked or sorted(suites.modules("backends"))]
    if asked and not all(usable):
        sys.exit(NOT_VERIFIED)


def _examine_deeply(
    suites: Suites,
    backends: list[str],
    devices: list[str],
    op: tuple[str, ...],
    out: str | None,
    minutes: str | None,
    timeout: str | None,
) -> int:
    seconds = 60 * read_seconds("--minutes", minutes, _MINUTES, "minutes")
    limit = read_seconds("--timeout", timeout, DEFAULT_TIMEOUT)
    refuse_existing(file := Path(out or f"reports/doctor-{datetime.now():%Y%m%d-%H%M%S}.json"))
    options = RunnerOptions(next(iter(devices), None), limit, devices=devices)
    start_supervisor()
    from kconform.doctor.examination import Examination

    return Examination(
        Request(suites, Selection(ops=split_names(op)), options, backends), file, seconds
    ).run()


def _examine(suites: Suites, name: str, options: RunnerOptions) -> bool:
    from kconform.run.runner import BackendRunner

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
