"""A result as reports hold it: cleaned, with defaults for what is absent, and small."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import Any, NamedTuple, cast

from kconform.backend import REDUCED_MODES
from kconform.reports.statuses import FLAGS
from kconform.results.records import Result
from kconform.results.scope import proves_little
from kconform.text import clean, figure

FIGURES = {
    "ratio": "error / limit",
    "max_abs": "max abs",
    "diff1": "diff1",
    "diff2": "diff2",
    "mare": "MARE",
    "mere": "MERE",
    "rmse": "RMSE",
    "rmse_all": "RMSE of all",
}
_MULTIPLE = re.compile(r"(\d+(?:\.\d+)?(?:e[+-]\d+)?) times the limit")
_EXTRAS = ("after", "copies", "seed", "tolerance")
_TEXTS = (
    "op",
    "case",
    "dtype",
    "status",
    "check",
    "message",
    "reason",
    "function",
    "inputs_hash",
    "backward_declined",
    "fallback_check",
    "phase",
    "device",
    "saved",
)

_REMARKED = attrgetter(
    "check", "reason", "also_failed", "backward_declined", "promises", "promise_notes", "warnings"
)
"""All that `Row.remarks` reads. Most rows have none of it."""

pack = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class CaseSummary(NamedTuple):
    """What a case is, on whichever device it ran."""

    shapes: dict[str, Any]
    params: dict[str, Any]
    values: str
    layouts: dict[str, Any]
    level: str
    name: str
    extras: dict[str, Any]
    """Those of _EXTRAS that the case sets."""


class TensorFigures(NamedTuple):
    name: str
    shape: list[int]
    figures: dict[str, float]


class Row(NamedTuple):
    device: int
    source: int
    """Which results file it came from."""
    op: str
    case: str
    dtype: str
    status: str
    check: str
    message: str
    reason: str
    function: str
    inputs_hash: str
    backward_declined: str
    fallback_check: str
    phase: str
    ran_on: str
    """Such as cuda:3, where the run had several devices."""
    saved: str
    also_failed: tuple[tuple[str, str], ...]
    """Each further check that failed, with its message."""
    warnings: tuple[str, ...]
    promises: tuple[tuple[str, str], ...]
    """Each promise that was checked, with its outcome."""
    promise_notes: tuple[tuple[str, str], ...]
    flags: str
    """Names from FLAGS, with spaces between."""
    seconds: float
    # The worst of each figure over the outputs and gradients; NaN where none was measured.
    ratio: float
    max_abs: float
    diff1: float
    diff2: float
    mare: float
    mere: float
    rmse: float
    rmse_all: float
    packed_tensors: str
    """JSON, which takes a fifth of the memory of the objects: [[name, shape, *figures], ...]."""

    def tensors(self) -> list[TensorFigures]:
        return [
            TensorFigures(name, shape, dict(zip(FIGURES, map(_magnitude, figures), strict=True)))
            for name, shape, *figures in json.loads(self.packed_tensors)
        ]

    @property
    def has_gradients(self) -> bool:
        return '["grad ' in self.packed_tensors

    def as_result(self) -> Result:
        """As much of the result as its scope depends on."""
        flags = dict.fromkeys(self.flags.split(), True)
        reduced = [mode for mode in REDUCED_MODES if mode in flags]
        more = {"reduced": reduced, "promise_notes": dict(self.promise_notes)}
        return cast(Result, {"op": self.op, "status": self.status, **more, **flags})

    def remarks(self) -> list[tuple[str, str]]:
        """What is to be said besides the message, each under its heading."""
        if not any(_REMARKED(self)):
            return []
        return [
            *([("Known failure", self.reason)] if self.reason else ()),
            *(("Also failed", f"{check}: {message}") for check, message in self.also_failed),
            *([("Backward declined", self.backward_declined)] if self.backward_declined else ()),
            *(("Promise", f"{name}: {said.replace('_', ' ')}") for name, said in self.promises),
            *((f"Why {name} does not apply", note) for name, note in self.promise_notes),
            *(("Warning", warning) for warning in self.warnings),
            *([("Error / limit", note)] if self.check and (note := self._about_ratio()) else ()),
        ]

    def _about_ratio(self) -> str:
        """Where the case's figure and its message seem to disagree."""
        said = _MULTIPLE.search(self.message)
        if self.ratio <= 1 and (said or self.check in ("values", "gradients")):
            return f"{figure(self.ratio)} does not measure this failure, which another test found."
        if not (said and self.ratio > 1) or math.isclose(float(said[1]), self.ratio, rel_tol=0.01):
            return ""
        # Release 0.1 wrote such messages.
        worst = next(each.name for each in self.tensors() if each.figures["ratio"] == self.ratio)
        return (
            f"{figure(self.ratio)} is the case's worst: that of {worst}, by one element or by its RMS error."
            f" The message's {figure(float(said[1]))} is only for what it names."
        )

    def headline(self) -> str:
        if self.status == "passed":
            return "the backward was not checked" if "forward_only" in self.flags else ""
        cause = self.check or self.status
        return self.message if self.status == "unsupported" else f"{cause}: {self.message}".removesuffix(": ")

    def metrics_text(self) -> str:
        return "\n".join(
            f"{name} {shape}: "
            + ", ".join(f"{FIGURES[key]} {figure(v)}" for key, v in figures.items() if not math.isnan(v))
            for name, shape, figures in self.tensors()
        )


def case_of(result: Mapping[str, Any]) -> CaseSummary:
    return CaseSummary(
        mapping(result.get("shapes")),
        mapping(result.get("params")),
        _shared(result.get("values")),
        mapping(result.get("layouts")),
        _shared(result.get("level")),
        _shared(result.get("name")),
        mapping({key: result[key] for key in _EXTRAS if result.get(key) not in (None, 0)}),
    )


def row_of(result: Mapping[str, Any], device: int, source: int) -> Row:
    tensors = list(map(_tensor, result.get("outputs") or ()))
    try:
        packed = pack(tensors)
    except ValueError:  # A bare NaN or Infinity, as other JSON writers spell them.
        tensors = json.loads(json.dumps(tensors), parse_constant=lambda word: str(float(word)))
        packed = pack(tensors)
    derived = {
        "weak": proves_little(cast(Result, result)),
        "varies": result.get("repeat_identical") is False,
        "device_only": result.get("fallback_check") == "device",
        **dict.fromkeys(texts_of(result.get("reduced")), True),
    }
    flags = intern(" ".join(flag for flag in FLAGS if derived.get(flag) or result.get(flag)))
    also = tuple(
        (_shared(each["check"]), clean(each.get("message"))) for each in result.get("also_failed") or ()
    )
    warnings = tuple(texts_of(result.get("warnings")))
    promises = tuple((name, str(said)) for name, said in mapping(result.get("promises")).items())
    notes = tuple((name, _shared(str(note))) for name, note in mapping(result.get("promise_notes")).items())
    seconds = float(result.get("seconds") or 0)
    texts = *map(_shared, map(result.get, _TEXTS)), also, warnings, promises, notes, flags
    return Row._make(
        (device, source, *texts, seconds if 0 < seconds < 1e9 else 0.0, *_worst(tensors), packed)
    )


def _tensor(output: Mapping[str, Any]) -> list[Any]:
    ratio, largest, *others = map(output.get, FIGURES)
    if largest and 0 in others:
        # A figure that left out every wrong element must not read as a perfect result.
        others = [each or None for each in others]
    return [_shared(output.get("name")), list(map(int, output.get("shape") or ())), ratio, largest, *others]


@lru_cache(4096)
def _shared(value: str | None) -> str:
    """Clean text, held once however many rows have it."""
    return intern(clean(value))


def texts_of(value: Any) -> list[str]:
    return [_shared(str(item)) for item in ([value] if value and isinstance(value, str) else value or ())]


def mapping(value: Mapping[str, Any] | None) -> dict[str, Any]:
    """A flat, clean copy: whatever is not a finite number or a truth value becomes text."""
    return {_shared(key): _scalar(item) for key, item in value.items()} if value else {}


def _scalar(value: object) -> object:
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return "none" if value is None else _shared(value if isinstance(value, str) else json.dumps(value))


def spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def pairs(values: Mapping[str, object], joint: str = "=") -> str:
    return ", ".join([f"{key}{joint}{spelt(value)}" for key, value in values.items()])


def _magnitude(value: float | str | None) -> float:
    """An error of NaN is as bad as can be, which leaves NaN to mean "not measured"."""
    if value is None:
        return math.nan
    number = float(value)
    return math.inf if math.isnan(number) else abs(number)


def _worst(tensors: list[list[Any]]) -> list[float]:
    columns = list(zip(*tensors, strict=True))[2:]
    return list(map(_largest, columns)) if columns else [math.nan] * len(FIGURES)


def _largest(column: tuple[Any, ...]) -> float:
    try:
        return float(max(column) + 0.0)
    except TypeError:  # Some figure is absent, or is text such as "nan".
        return max([_magnitude(each) for each in column if each is not None], default=math.nan)
