"""Time against size, for each op and device: the geometry of the report's plots."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.timings import Measurement, duration, with_unit

# The plotting area, inside a view box of 340 by 220.
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 318, 22, 186
_MOST_TICKS = 5
_COLOURS = 12
# A circle, a square, two triangles and a diamond. With the colours, they tell 60 devices apart.
_MARKS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5 4 7.5h-8z",
    "m0-4.5 4.5 4.5-4.5 4.5-4.5-4.5z",
    "m0 4.5 4-7.5h-8z",
)


class Timed(NamedTuple):
    row: Row
    measurement: Measurement


class Look(NamedTuple):
    """Of one device, in every plot."""

    device: Column
    colour: int
    mark: str


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    timed: Timed


class Series(NamedTuple):
    look: Look
    points: list[Point]
    line: str
    """An SVG path that joins the cases that differ only in size."""


class Axis:
    """Logarithmic."""

    def __init__(
        self, values: Sequence[float], start: float, end: float, label: Callable[[float], str]
    ) -> None:
        low, high = math.log10(min(values)), math.log10(max(values))
        room = max(0.06 * (high - low), (0.8 - (high - low)) / 2)
        self._low, self._span, self._start, self._end = low - room, high - low + 2 * room, start, end
        stride = math.ceil(self._span / _MOST_TICKS)
        steps = (1, 2, 5) if self._span < 1.7 else (1, 3) if self._span < 2.5 else (1,)
        powers = (
            power for power in range(math.floor(self._low), math.ceil(high + room)) if not power % stride
        )
        ticks = (step * 10.0**power for power in powers for step in steps)
        self.ticks = [(self(each), label(each)) for each in ticks if 0 <= self._share(each) <= 1]

    def _share(self, value: float) -> float:
        return (math.log10(value) - self._low) / self._span

    def __call__(self, value: float) -> float:
        return round(self._start + (self._end - self._start) * min(max(self._share(value), 0), 1), 1)


class Plot:
    """One direction of one op."""

    frame = (_LEFT, _RIGHT, _TOP, _BOTTOM)

    def __init__(
        self, direction: str, timed: Sequence[Timed], looks: Sequence[Look], merged: MergedRuns
    ) -> None:
        self.direction = direction
        moved, computed = (
            [max(1.0, getattr(each.measurement, key)) for each in timed] for key in ("bytes", "flops")
        )
        # A product's bytes are mostly its weight's, whatever the number of tokens.
        by_flops = min(computed) > 1 and max(computed) / min(computed) > 4 * max(moved) / min(moved)
        sizes, unit = (computed, "FLOP") if by_flops else (moved, "B")
        self.size_title = "arithmetic" if by_flops else "bytes moved"
        self.x = Axis(sizes, _LEFT, _RIGHT, lambda value: with_unit(value, unit))
        self.y = Axis([each.measurement.seconds for each in timed], _BOTTOM, _TOP, duration)
        points: dict[int, list[Point]] = defaultdict(list)
        for size, each in zip(sizes, timed, strict=True):
            heights = (
                each.measurement.seconds,
                each.measurement.low,
                max(each.measurement.high, each.measurement.low),
            )
            points[each.row.device].append(Point._make((self.x(size), *map(self.y, heights), each)))
        self.series = [Series(looks[device], each, _line(each, merged)) for device, each in points.items()]


def _line(points: Sequence[Point], merged: MergedRuns) -> str:
    alike: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for point in points:
        row, case = point.timed.row, merged.cases[point.timed.row.case]
        alike[repr((row.dtype, case.params, case.values, case.layouts))].append((point.x, point.y))
    return "".join("M" + " ".join(f"{x} {y}" for x, y in sorted(each)) for each in alike.values())


class DeviceLine(NamedTuple):
    """A line of an op's legend."""

    look: Look
    byte_rate: Measurement
    flop_rate: Measurement
    """The calls with the highest of each."""
    worst: Row
    """The timed case whose error came closest to its limit."""
    includes_conversions: bool


class OpTimes(NamedTuple):
    plots: list[Plot]
    legend: list[DeviceLine]
    timed: list[Timed]
    """By size, so that a case's devices stand together."""


def by_op(merged: MergedRuns) -> dict[str, OpTimes]:
    ops: dict[str, list[Timed]] = defaultdict(list)
    for row in merged.rows if merged.timings else ():
        for measurement in merged.timings.get((row.device, row.case), ()):
            ops[row.op].append(Timed(row, measurement))
    looks = [Look(each, at % _COLOURS, _MARKS[at % len(_MARKS)]) for at, each in enumerate(merged.devices)]
    return {op: _op_times(timed, looks, merged) for op, timed in sorted(ops.items())}


def _op_times(timed: list[Timed], looks: Sequence[Look], merged: MergedRuns) -> OpTimes:
    by_direction: dict[str, list[Timed]] = defaultdict(list)
    by_device: dict[int, list[Timed]] = defaultdict(list)
    sizes: dict[str, float] = {}
    for each in timed:
        by_direction[each.measurement.direction].append(each)
        by_device[each.row.device].append(each)
        sizes.setdefault(each.row.case, each.measurement.bytes + each.measurement.flops)
    legend = [
        DeviceLine(
            looks[device],
            max((each.measurement for each in own), key=lambda each: each.byte_rate),
            max((each.measurement for each in own), key=lambda each: each.flop_rate),
            max((each.row for each in own), key=lambda row: -1 if math.isnan(row.ratio) else row.ratio),
            any(each.measurement.included_conversions for each in own),
        )
        for device, own in by_device.items()
    ]
    plots = [Plot(direction, each, looks, merged) for direction, each in by_direction.items()]
    return OpTimes(plots, legend, sorted(timed, key=lambda each: (sizes[each.row.case], each.row.case)))


def reasons_not_timed(merged: MergedRuns) -> dict[str, tuple[list[str], list[str]]]:
    """For each reason why a case that passed has no time: the ops, and the devices."""
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in merged.rows if merged.not_timed else ():
        if reason := merged.not_timed.get((row.device, row.case)):
            rows[reason].append(row)
    return {
        reason: (
            sorted({row.op for row in alike}),
            sorted({merged.devices[row.device].name for row in alike}),
        )
        for reason, alike in rows.items()
    }
