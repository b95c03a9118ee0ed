"""Options that several commands take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from kconform.flags import FLAGS

Command = TypeVar("Command", bound=Callable[..., Any])


def run_options(*names: str) -> Callable[[Command], Command]:
    """Adds those of `kconform run`'s options, such as "--suite"; without names, all of them."""

    def add(command: Command) -> Command:
        for flag in reversed(FLAGS):
            if not names or flag.option in names:
                kind: dict[str, Any] = {"metavar": flag.metavar} if flag.metavar else {"is_flag": True}
                command = click.option(flag.option, multiple=flag.repeats, help=flag.help, **kind)(command)
        return command

    return add
