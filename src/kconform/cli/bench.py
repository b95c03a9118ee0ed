"""`kconform bench`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kconform.cli.options import WithPytestArguments, run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError
from kconform.run.options import request_of

if TYPE_CHECKING:
    from kconform.contract.case import Case

_HELP = {
    "--backend": "Backend to time, or its .py file. Several take turns, and are compared with the first.",
    "--device": "Device, such as cuda:1. Of a list, the first is timed; the others serve ops across ranks.",
    "--level": "smoke, standard or full. Default: standard, but smoke for the model-sized cases on a CPU.",
}


@click.command("bench", cls=WithPytestArguments)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--rounds",
    type=click.IntRange(3, 200),
    default=10,
    metavar="N",
    help="Turns for each case, in fresh processes. More narrow the interval. Default: 10.",
)
@click.option(
    "-k", "keyword", metavar="EXPRESSION", help="Only the cases whose id or tags match, as in pytest."
)
@click.option("-n", "workers", type=int, hidden=True)
@run_options(helps=_HELP)
@click.pass_context
def command(
    context: click.Context, /, paths: tuple[Path, ...], rounds: int, keyword: str | None, **options: Any
) -> None:
    """Time the kernels that pass, and write the reports.

    PATH is a case file or a folder of them; without one, the model-sized cases are timed.
    `kconform diff` compares two runs.
    """
    if context.obj:
        raise InputError(f"bench takes no arguments for pytest; got {context.obj[0]!r}")
    if options["workers"] not in (None, 0, 1):
        raise InputError("-n would make kernels disturb each other; give each device a --shard of its own")
    request = replace(request_of(options, paths), filters=[f"keyword {keyword}"] if keyword else [])
    start_supervisor()
    from kconform.bench.session import run_bench

    sys.exit(run_bench(request, rounds, bool(options["level"]), _matcher(keyword)))


def _matcher(keyword: str | None) -> Callable[[Case], bool]:
    if not keyword:
        return lambda case: True
    from _pytest.mark import KeywordMatcher
    from _pytest.mark.expression import Expression

    try:
        expression = Expression.compile(keyword)
    except Exception as error:  # Its type differs among pytest's releases.
        raise InputError(f"-k {keyword!r} is no expression: {error}") from None
    return lambda case: expression.evaluate(KeywordMatcher({case.id, *case.tags}))
