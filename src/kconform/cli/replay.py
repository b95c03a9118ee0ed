"""`kconform replay`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from kconform.cli.options import WithPytestArguments, run_options
from kconform.cli.startup import start_supervisor
from kconform.errors import InputError, Place
from kconform.run.options import request_of

_EXIT_FIRST = ("-x", "--exitfirst")
_MEANINGLESS = ("seed", "no_fallback", "promise")
_HELP = {
    "--backend": "Backend whose set-up and kernels to use; repeatable. Default: the accelerator's, else cpu.",
    "--device": "Device, such as cuda:1.",
    "--op": "Only this op, such as aten::mm or mm, or those matching this glob; repeatable.",
    "--tag": "Only the calls that had this status in the watch, such as failed; repeatable.",
    "--level": "Has no effect: saved calls have no levels.",
    "--no-cache": "Has no effect: a replay never uses the cache.",
    **{f"--{name.replace('_', '-')}": "Not for saved calls." for name in _MEANINGLESS},
}


@click.command("replay", cls=WithPytestArguments)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(*_EXIT_FIRST, "exit_first", is_flag=True, help="Stop at the first finding.")
@run_options(helps=_HELP)
@click.pass_context
def command(context: click.Context, /, folder: Path, exit_first: bool, **options: Any) -> None:
    """Make the calls that a watch saved again, on any device or backend, without the model.

    DIR is the watch's --out, or one saved call.
    """
    if strangers := [each for each in context.obj if each not in _EXIT_FIRST]:
        raise InputError(f"after --, replay takes only -x; got {strangers[0]!r}")
    if given := [name for name in _MEANINGLESS if options[name]]:
        raise InputError(f"--{given[0].replace('_', '-')} is for cases: a saved call is made once, as it was")
    if not folder.exists():
        raise InputError("no such file or folder", Place(folder))
    request = request_of(options | {"level": options["level"] or "standard", "no_cache": True})
    if len(request.options.devices) > 1:
        raise InputError("replay takes one --device")
    start_supervisor()
    from kconform.capture.replay import Replay

    sys.exit(Replay(request, folder, exit_first or bool(context.obj)).run())
