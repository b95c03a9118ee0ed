"""The `kconform` command. Each subcommand is a module here, imported only when it is used."""

from __future__ import annotations

import importlib
from typing import Any

import click

from kconform import __version__
from kconform.cli.startup import take_any_letters
from kconform.errors import InputError, unknown
from kconform.exit_codes import BAD_INPUT

_COMMANDS = (
    "run",
    "fuzz",
    "bench",
    "watch",
    "replay",
    "list",
    "validate",
    "doctor",
    "report",
    "diff",
    "draft",
    "selfcheck",
    "repro",
    "from-model",
    "profile",
    "verify",
)


class _Commands(click.Group):
    def main(self, args: Any = None, *more: Any, **options: Any) -> Any:
        if args is None:
            take_any_letters()
        return super().main(args, *more, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS]  # Here, `list` can be the subcommand's module.

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise click.UsageError(unknown("command", cmd_name, _COMMANDS), ctx)
        command: click.Command = importlib.import_module(f"kconform.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kconform")
def main() -> None:
    """Check deep-learning kernels against shared float64 references.

    \b
    Exit codes: 0 no findings; 1 findings; 2 bad usage or input;
    3 a backend cannot start, or nothing was verified.
    """
