"""A result's `timing` as reports hold it, and the words for times and rates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from kconform.reports.rows import texts_of
from kconform.text import clean

_MOST_ROUNDS = 1000
_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


class Measurement(NamedTuple):
    """The forward or the backward of one case on one device."""

    direction: str
    seconds: float
    low: float
    high: float
    host_seconds: float
    first_call_seconds: float
    excluded_seconds: float
    bytes: float
    flops: float
    rounds: dict[str, list[float]]
    # The rest is the same for both directions.
    clock: str
    threads: int
    batch: str
    conversions: str
    included_conversions: list[str]
    copy_rate: float
    product_rate: float
    """0 if it was not measured."""

    @property
    def byte_rate(self) -> float:
        return self.bytes / self.seconds

    @property
    def flop_rate(self) -> float:
        return self.flops / self.seconds

    def note(self) -> str:
        """What a reader must know of its conversions."""
        if self.included_conversions:
            return f"includes the adapter's conversions: {', '.join(self.included_conversions)}"
        if self.excluded_seconds:
            return f"without {duration(self.excluded_seconds)} of conversions"
        return ""


def measurements_of(timing: Mapping[str, Any]) -> list[Measurement]:
    """Raises TypeError, ValueError, KeyError or AttributeError if it is malformed."""
    shared = (
        clean(timing.get("clock")),
        int(timing.get("threads") or 0),
        clean(timing.get("batch")),
        clean(timing.get("conversions")),
        texts_of(timing.get("included_conversions")),
        *(_amount(timing.get(key, 0)) for key in ("copy_bytes_per_second", "product_flops_per_second")),
    )
    found = []
    for direction, times in (("forward", timing), ("backward", timing.get("backward"))):
        if times is None:
            continue
        rounds = {key: list(map(_amount, each[:_MOST_ROUNDS])) for key, each in times["rounds"].items()}
        seconds, (low, high) = _amount(times["device_seconds"]), map(_amount, times["interval"])
        if not low or not seconds or min(len(rounds["device"]), len(rounds["host"])) < 2:
            raise ValueError("a timing needs times above 0, and at least two rounds")
        keys = ("host_seconds", "first_call_seconds", "excluded_seconds", "bytes", "flops")
        figures = (_amount(times.get(key, 0)) for key in keys)
        found.append(Measurement._make((direction, seconds, low, high, *figures, rounds, *shared)))
    return found


def _amount(value: float) -> float:
    if (number := float(value)) and not 1e-12 < number < 1e30:
        raise ValueError(f"{value!r} is no time, size or rate")
    return number


def with_unit(value: float, unit: str) -> str:
    """In three digits, such as "12.5 GB/s"."""
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -3), 0 if unit == "s" else 5) if value else 0
    return f"{value / 1000**power:g} {_PREFIXES[power]}{unit}"


def duration(seconds: float) -> str:
    return with_unit(seconds, "s")


def rate(value: float, unit: str, best: float) -> str:
    """With its share of what the device reached on plain work. Empty if there is no such work."""
    share = f" ({value / best:.0%})".replace("(0%", "(<1%") if best else ""
    return with_unit(value, unit) + share if value else ""
