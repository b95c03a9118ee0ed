"""`kconform fuzz`."""

from __future__ import annotations

import math
import os
import sys
from typing import Any

import click

from kconform.cli.options import WithPytestArguments, run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError
from kconform.flags import read_seconds, read_seed
from kconform.run.options import request_of
from kconform.worker.process import usable_cores

_MINUTES = 5
_MOST_CASES, _MOST_WORKERS = 1_000_000, 256
_EXIT_FIRST = ("-x", "--exitfirst")
_HELP = {
    "--device": "Device, such as cuda:1, or a list with one worker on each: cuda:0,cuda:1.",
    "--level": "How large cases get: smoke, standard (the default) or full.",
    "--tag": "Start only from the cases with this tag; repeatable.",
    "--case": "Start only from the entries of the cases that match this id or glob; repeatable.",
    "--seed": "The search's seed. Default: 0.",
    "--shard": "Be part I of N searches that draw different cases.",
    "--resume": "Go on with the search that is in --out.",
    "--no-cache": "Has no effect: a search never uses the cache.",
}


@click.command("fuzz", cls=WithPytestArguments)
@click.option("--minutes", metavar="M", help=f"Search each backend for this long. Default: {_MINUTES}.")
@click.option("--cases", type=click.IntRange(1, _MOST_CASES), metavar="N", help="Or for this many cases.")
@click.option("-n", "workers", type=click.IntRange(1, _MOST_WORKERS), metavar="COUNT", help="Workers.")
@click.option(*_EXIT_FIRST, "exit_first", is_flag=True, help="Stop at the first finding.")
@run_options(helps=_HELP)
@click.pass_context
def command(
    context: click.Context, /, minutes: str | None, cases: int | None, workers: int | None, **options: Any
) -> None:
    """Search for inputs on which a backend fails.

    It writes the results, the reports, and found.yaml with one shrunk case for each cause.
    """
    if strangers := [each for each in context.obj if each not in _EXIT_FIRST]:
        raise InputError(f"after --, fuzz takes only -x; got {strangers[0]!r}")
    if minutes and cases:
        raise InputError("give --minutes or --cases, not both")
    seconds = math.inf if cases else 60 * read_seconds("--minutes", minutes, _MINUTES, "minutes")
    # Here, the seed is the search's, and a case's id does not choose the level.
    seed, level = read_seed(options["seed"]) or 0, options["level"] or "standard"
    request = request_of(options | {"seed": None, "level": level, "no_cache": True})
    devices = len(request.options.devices)
    if devices > 1 and workers not in (None, devices):
        raise InputError(f"{devices} devices need -n {devices}, one worker on each")
    workers = workers or max(1, devices)
    # Small cases gain nothing from more threads.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, min(4, usable_cores() // workers))))
    start_supervisor()
    from kconform.search.backend_search import Extent
    from kconform.search.session import Session

    extent = Extent(seconds, cases or _MOST_CASES, seed, workers, options["exit_first"] or bool(context.obj))
    sys.exit(Session(request, extent).run())
