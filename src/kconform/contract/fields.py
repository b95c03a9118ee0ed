"""The kinds of size and option that an op's cases may set, and how each is read from text."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Protocol

from kconform.errors import quoted, read_choice

Scalar = bool | int | float | str | None

_WHOLE = re.compile(r"[-+]?\d{1,18}(_\d{1,18}){0,5}", re.ASCII)
_GROUPED = re.compile(r"[-+]?\d{1,3}([,' \u00a0\u202f]\d{3})+|[-+]?\d+,\d+(e[-+]?\d+)?", re.ASCII)
_TRUTH = {"true": True, "yes": True, "on": True, "y": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "n": False, "0": False}
_NOTHING = frozenset({"", "~", "null", "none", "auto"})


def read_real(text: str) -> float:
    text = text.strip().replace("\u2212", "-")
    if _GROUPED.fullmatch(text.lower()):
        raise ValueError(
            f"{quoted(text)} is ambiguous: write a number with a decimal point and no separators, "
            "and several numbers as a list in [brackets]"
        )
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"expected a number, got {quoted(text)}") from None
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {quoted(text)}")
    return value


def read_integer(text: str) -> int:
    if _WHOLE.fullmatch(text.strip()):
        return int(text)
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text.strip()):
        raise ValueError(f"{quoted(text)} is ambiguous: write a whole number with no separators")
    value = read_real(text)
    if not value.is_integer() or abs(value) > 1e18:
        raise ValueError(f"expected a whole number of at most 18 digits, got {quoted(text)}")
    return int(value)


def read_flag(text: str) -> bool:
    if (truth := _TRUTH.get(text.strip().lower())) is None:
        raise ValueError(f"expected true or false, got {quoted(text)}")
    return truth


def means_nothing(text: str) -> bool:
    return text.strip().lower() in _NOTHING


@dataclass(frozen=True)
class Size:
    """An axis of an op. Sweeps and shrinking keep to the constraints stated here."""

    default: int | str | None = None
    """A number, the name of an earlier size to copy, or None if every case must give it."""
    minimum: int = 1
    multiple: int = 1
    divides: str | None = None
    at_most: str | None = None
    longest: int = 100_000
    """Where sweeps stop. A case file may go beyond it."""
    common: tuple[int, ...] = ()
    """Sizes for which kernels have paths of their own. Sweeps add them to the general ones."""
    maximum: int | None = None


@dataclass(frozen=True)
class Rows(Size):
    """A count of rows, tokens or batch entries, which may be 0."""

    minimum: int = 0


class Param(Protocol):
    @property
    def default(self) -> Scalar: ...

    @property
    def required(self) -> bool: ...

    def read(self, text: str) -> Scalar:
        """The value that `text` stands for. Raises ValueError with the cause."""


@dataclass(frozen=True)
class Flag:
    default: bool = False
    required = False

    def read(self, text: str) -> bool:
        return read_flag(text)


@dataclass(frozen=True)
class GradientInto:
    """A flag, off by default. That output gets an upstream gradient only in the cases that set it."""

    output: str
    default = False
    required = False

    def read(self, text: str) -> bool:
        return read_flag(text)


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]
    default: str | None = None

    @property
    def required(self) -> bool:
        return self.default is None

    def read(self, text: str) -> str:
        if "none" in self.choices and (means_nothing(text) or _TRUTH.get(text.lower()) is False):
            return "none"
        return read_choice("value", text, self.choices)


@dataclass(frozen=True)
class Real:
    """A number. With a default of None, the option is off until a case sets it."""

    default: float | None = None
    minimum: float = -1e12
    maximum: float = 1e12
    farthest: float = math.inf
    """Where a search stops. Larger magnitudes are fair only in the cases that were made for them."""
    required = False

    def read(self, text: str) -> float | None:
        if self.default is None and means_nothing(text):
            return None
        value = self._number(text)
        if not self.minimum <= value <= self.maximum:
            raise ValueError(f"{value:g} is outside {self.minimum:g} to {self.maximum:g}")
        return value

    def _number(self, text: str) -> float:
        return read_real(text)


class Integer(Real):
    def _number(self, text: str) -> int:
        return read_integer(text)
