"""Errors that are the user's to mend, and so are shown without a traceback."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Place:
    file: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


class InputError(Exception):
    """Bad usage or a bad file. Commands print it and exit 2."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place


def quoted(text: str) -> str:
    return repr(text if len(text) <= 200 else text[:200] + "...")


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """The message for a misspelt name, with the nearest valid one."""
    names = list(valid)
    message = f"unknown {what} {quoted(name)}"
    if not names:
        return f"{message}; there is none to choose from"
    if nearest := difflib.get_close_matches(name[:200].lower(), names, n=1, cutoff=0.5):
        message += f"; did you mean {nearest[0]!r}?"
    return f"{message} (valid: {', '.join(names)})" if len(names) <= 40 else message


def read_choice(what: str, text: str, choices: tuple[str, ...]) -> str:
    spelling = unicodedata.normalize("NFKC", text).strip().lower().replace("-", "_").removeprefix("torch.")
    for choice in choices:
        if spelling == choice.lower():
            return choice
    raise ValueError(unknown(what, text, choices))
