"""Options that several commands take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from kconform.flags import FLAGS, PROFILE_FLAGS

Command = TypeVar("Command", bound=Callable[..., Any])


class WithPytestArguments(click.Command):
    """What follows `--` goes into the context's `obj`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.obj = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


def run_options(*names: str, helps: Mapping[str, str] | None = None) -> Callable[[Command], Command]:
    """Adds those of `kconform run`'s options, such as "--suite"; without names, all but a profile's."""

    def add(command: Command) -> Command:
        for flag in reversed((*FLAGS, *PROFILE_FLAGS) if names else FLAGS):
            if not names or flag.option in names:
                kind: dict[str, Any] = {"metavar": flag.metavar} if flag.metavar else {"is_flag": True}
                text = (helps or {}).get(flag.option, flag.help)
                command = click.option(flag.option, multiple=flag.repeats, help=text, **kind)(command)
        return command

    return add
