"""`kconform repro`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from kconform.cli.options import run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError
from kconform.flags import DEFAULT_TIMEOUT, read_devices, read_promises, read_seconds, read_seed
from kconform.run.request import Request, RunnerOptions
from kconform.suite.discovery import Suites

_PATH = click.Path(path_type=Path)
_BUDGET = 120


@click.command("repro")
@click.argument("reference", metavar="CASE_ID")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=_PATH)
@click.option("--backend", metavar="NAME", multiple=True, help="The backend, unless CASE_ID ends in [NAME].")
@click.option("--device", metavar="DEV", help="Device, such as cuda:1; for several ranks, a list.")
@run_options("--suite", "--timeout", "--seed", "--require-all", "--no-fallback", "--promise", "--no-cache")
@click.option(
    "--cases", metavar="PATH", multiple=True, type=_PATH, help="Like PATH, but passed over if it is missing."
)
@click.option("--shrink", is_flag=True, help="Find the smallest, plainest case that fails in the same way.")
@click.option("--budget", metavar="SECONDS", help=f"Time allowed for --shrink. Default: {_BUDGET}.")
@click.option("--script", metavar="FILE", type=_PATH, help="Write a reproducer that needs no kconform.")
def command(
    reference: str,
    paths: tuple[Path, ...],
    backend: tuple[str, ...],
    device: str | None,
    suite: tuple[str, ...],
    timeout: str | None,
    seed: str | None,
    require_all: bool,
    no_fallback: bool,
    promise: tuple[str, ...],
    no_cache: bool,
    cases: tuple[Path, ...],
    shrink: bool,
    budget: str | None,
    script: Path | None,
) -> None:
    """Run one case again and explain its result; shrink it; write it as a script.

    CASE_ID is an id from a report, or a pytest node id. It is looked up in each PATH, or else in every
    suite's cases. An id that no file holds is run as it reads. It may also be a call that a watch saved: its
    file, its id with the watch's folder as PATH, or just that folder for its first wrong call.
    """
    suites = Suites(suite)
    devices, backends = read_devices(device or ""), suites.backend_names(backend)
    if len(backends) > 1:
        raise InputError("repro takes one --backend")
    patience = read_seconds("--timeout", timeout, DEFAULT_TIMEOUT)
    options = RunnerOptions(
        next(iter(devices), None),
        patience,
        not no_cache,
        devices,
        read_seed(seed),
        no_fallback,
        read_promises(promise),
    )
    seconds = read_seconds("--budget", budget, _BUDGET)
    start_supervisor()
    from kconform.repro.lookup import find_case, split_reference
    from kconform.repro.rerun import Rerun
    from kconform.repro.saved_call import CallRerun, find_saved
    from kconform.results.files import refuse_existing

    if script:
        refuse_existing(script)
    request = Request(suites, options=options, backends=backends, require_all=require_all)
    rerun: Rerun | CallRerun
    if call := find_saved(reference, [*paths, *cases]):
        rerun = CallRerun(request, call)
    else:
        file, case_id, named = split_reference(reference)
        present = [path for path in (*cases, file) if path and path.exists()]
        try:
            if not (name := next(iter(backends), named)):
                raise InputError("name the backend: give --backend NAME, or an id that ends in [NAME]")
            suites.locate("backends", "backend", name)
            case = find_case(suites, case_id, [*paths, *present])
        except InputError as error:
            if not (missing := [path for path in cases if path not in present]):
                raise
            hint = "A call that a watch saved needs its folder"
            raise InputError(f"{error}\nAlso, --cases {missing[0]} is not here. {hint}.") from None
        rerun = Rerun(replace(request, backends=[name]), case)
    status = rerun.run()
    if shrink:
        rerun.shrink(seconds)
    if script:
        rerun.write_script(script)
    sys.exit(status)
