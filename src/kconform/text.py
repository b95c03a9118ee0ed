"""Keeps users' text as text, wherever it is shown."""

from __future__ import annotations

import hashlib
import math
import re

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# Controls, direction overrides, lone surrogates and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def clean(value: object, limit: int = 4000) -> str:
    """Printable text of bounded length: anything else is spelt out as an escape."""
    text = "" if value is None else str(value)
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    if text.isprintable():
        return text
    text = _COLOUR_CODE.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def markdown(value: object) -> str:
    """Text that makes no markup, link or mention, and stays within its table cell."""
    text = _MARKDOWN.sub(r"\\\g<0>", one_line(str(value), 600))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def inert_cell(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\n")) else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float) -> str:
    """A measured figure in three digits. NaN stands for one that is missing."""
    return (
        "" if math.isnan(value) else f"{value:.3g}".replace("e-0", "e-").replace("e+0", "e").replace("+", "")
    )


def listed(names: list[str], joint: str = "and", limit: int = 8) -> str:
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)


def slug(text: str) -> str:
    """`text` in characters that are safe in a shell and a file name. Different texts stay different."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)
    if safe == text and len(text) <= 80 and not text.startswith((".", "-")):
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return f"{safe[:60].strip('_.-')}_{digest}".lstrip("_")
