"""The features that kernels dispatch on, as factors with a few levels each."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from kconform.contract.case import Case
from kconform.contract.distributions import DISTRIBUTIONS, NAN_ROWS, SPARSE, distribution
from kconform.contract.fields import Choice, Integer, Param, Real, Scalar, Size
from kconform.contract.layouts import FAR, NAMED_LAYOUTS, UPSTREAM
from kconform.contract.op import Op
from kconform.suite.entry import DEFAULT_DTYPES, Entry
from kconform.suite.sweeps import EVERY_OPERAND

Key = tuple[str, str]
"""The kind of a factor, and its name."""

DTYPE, VALUES, BACKWARD, CALLS, LAYOUT, OPERAND = (
    ("case", name) for name in ("dtype", "values", "backward", "calls", "layout", "operand")
)
LEAST_TILE = 8
# An option with no more whole numbers than this, such as a rank or a dim, takes them all.
_FEW_NUMBERS = 12


@dataclass(frozen=True)
class Taken:
    """What a kernel's declaration lets it take."""

    dtypes: Sequence[str]
    arguments: Collection[str]
    backward: bool = True


def band(size: int) -> int:
    """0, 1 and 2 have a band each. Each later one ends at a power of two."""
    return size if size < 2 else (size - 1).bit_length() + 1


def band_range(index: int, size: Size) -> range:
    least, most = (index, index) if index < 2 else ((1 << index - 2) + 1, 1 << index - 1)
    least = max(least, size.minimum)
    return range(least + -least % size.multiple, min(most, _longest(size)) + 1, size.multiple)


def tile(size: int) -> str:
    return {0: "on", 1: "past"}.get(size % LEAST_TILE, "off") if size >= LEAST_TILE else "off"


def _longest(size: Size) -> int:
    return size.longest if size.maximum is None else min(size.longest, size.maximum)


class Factors:
    def __init__(self, op: Op, taken: Taken, entries: Sequence[Entry], tensors: Sequence[str]) -> None:
        """`entries` lend the values of numeric options. `tensors` names the operands."""
        backward = bool(op.differentiable and taken.backward)
        values = [name for name in DISTRIBUTIONS if backward or not _is_for_gradients(name)]
        self.levels: dict[Key, list[Any]] = {
            DTYPE: list(taken.dtypes),
            VALUES: [*values, NAN_ROWS, *[SPARSE] * op.sums_products],
            BACKWARD: [False, True][: 1 + backward],
            CALLS: ["alone", "among_like", "among_unlike"][: 2 + bool(op.params)],
            # A device commits gigabytes for a far operand.
            LAYOUT: [layout for layout in NAMED_LAYOUTS if layout != FAR],
            OPERAND: [EVERY_OPERAND, *tensors, *[UPSTREAM] * backward],
        }
        for name, size in op.shapes.items():
            bands = [index for index in range(band(_longest(size)) + 1) if band_range(index, size)]
            self.levels["band", name] = bands or [band(size.minimum)]
            if _longest(size) > LEAST_TILE > size.multiple:
                self.levels["tile", name] = ["off", "on", "past"][: 2 + size.multiple % 2]
        for name, param in op.params.items():
            used = [value for entry in entries for value in entry.params[name] if _is_near(param, value)]
            if isinstance(param, Integer) and param.maximum - param.minimum <= _FEW_NUMBERS:
                used += [param.default, *range(int(param.minimum), int(param.maximum) + 1)]
            # A standard op's cases have each value that its contract asks of a kernel.
            is_listed = op.is_standard and len(set(used)) > 1
            self.levels["param", name] = (
                list(dict.fromkeys(used)) if is_listed else _option_levels(param, used)
            )
        self.keys = [key for key in self.levels if key != CALLS]
        """Their triples are covered. A case among other calls costs four times as much, and is rare."""
        self._indices = [{level: at for at, level in enumerate(self.levels[key])} for key in self.keys]

    def level(self, case: Case, key: Key) -> Hashable:
        kind, name = key
        if kind == "param":
            return case.params[name]
        if kind != "case":
            return (band if kind == "band" else tile)(case.shapes[name])
        if key == CALLS:
            return "alone" if case.after is None else "among_unlike" if case.after else "among_like"
        if key == LAYOUT:
            return next(iter(case.layouts.values()), "contiguous")
        if key == OPERAND:
            return next(iter(case.layouts)) if len(case.layouts) == 1 else EVERY_OPERAND
        level: Hashable = getattr(case, name)
        return level

    def row(self, case: Case) -> list[int] | None:
        """None if the case lies outside the levels."""
        pairs = zip(self.keys, self._indices, strict=True)
        row = [indices.get(self.level(case, key), -1) for key, indices in pairs]
        return None if -1 in row else row


def searched_dtypes(op: Op, entries: Sequence[Entry]) -> list[str]:
    """The usual three, and those that the op's cases use. Few kernels that take float64 are meant to."""
    used = {*DEFAULT_DTYPES, *(dtype for entry in entries if entry.level != "full" for dtype in entry.dtypes)}
    return [dtype for dtype in op.dtypes if dtype in used] or list(op.dtypes)


def _is_near(param: Param, value: Scalar) -> bool:
    return not (isinstance(param, Real) and isinstance(value, (int, float))) or abs(value) <= param.farthest


def _is_for_gradients(values: str) -> bool:
    return bool(distribution(values, "float32").upstream_exponent)


def _option_levels(param: Param, used: Sequence[Scalar]) -> list[Scalar]:
    if isinstance(param, Choice):
        return list(param.choices)
    if isinstance(param.default, bool):
        return [False, True]
    levels = list(dict.fromkeys([*([] if param.required else [param.default]), *used]))
    if len(levels) < 2 and isinstance(param, Real):
        # A range may be far wider than what the option is meant for, so these stay near the default.
        near = [(param.default or 1) * factor for factor in (0.5, 1, 2, 5)]
        inside = [min(max(each, param.minimum), param.maximum) for each in near]
        levels += [int(each) if isinstance(param, Integer) else float(each) for each in inside]
    return list(dict.fromkeys(levels))
