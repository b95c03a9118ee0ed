"""results.csv: one row for each result."""

from __future__ import annotations

import csv
import math
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TextIO

from kconform.backend import PROMISES
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row, pairs
from kconform.text import inert_cell

_TEXTS = ("op", "case", "dtype", "status", "check", "message", "reason", "function", "flags", "inputs_hash")
_NUMBERS = ("ratio", "max_abs", "diff1", "diff2", "mare", "mere", "rmse", "seconds")
_CASE = ("level", "shapes", "params", "values", "layouts")
_REMARKS = ("also_failed", "warnings", "backward_declined", "fallback_check")
_TIMES = {
    "device_seconds": "seconds",
    "interval_low": "low",
    "interval_high": "high",
    "host_seconds": "host_seconds",
    "first_call_seconds": "first_call_seconds",
    "bytes": "bytes",
    "flops": "flops",
    "bytes_per_second": "byte_rate",
    "flops_per_second": "flop_rate",
}
_TIMING_COLUMNS = [
    *_TIMES,
    *(f"backward_{title}" for title in _TIMES),
    *("copy_bytes_per_second", "product_flops_per_second", "conversions", "not_timed"),
]


def write(merged: MergedRuns, file: TextIO) -> None:
    # Quoted, so that a spreadsheet that splits on semicolons or tabs starts no cell inside a message.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    # New columns go last, so that the others keep their places.
    titles = ["label", "backend", *_TEXTS, *_NUMBERS, *_CASE, "finding", *_REMARKS, *PROMISES, "rmse_all"]
    is_timed = bool(merged.timings or merged.not_timed)
    writer.writerow(titles + _TIMING_COLUMNS * is_timed)
    texts, numbers = attrgetter(*_TEXTS), attrgetter(*_NUMBERS, "rmse_all")
    cell = lru_cache(4096)(inert_cell)
    described = {
        name: [cell(text) for text in (level, pairs(shapes), pairs(params), values, pairs(layouts))]
        for name, (shapes, params, values, layouts, level, *_) in merged.cases.items()
    }
    names = [(cell(device.name), cell(device.first.backend)) for device in merged.devices]
    for row in merged.rows:
        also_failed, promises = "\n".join(map(": ".join, row.also_failed)), dict(row.promises)
        *figures, rmse_all = ["" if math.isnan(number) else number for number in numbers(row)]
        writer.writerow(
            [
                *names[row.device],
                *map(cell, texts(row)),
                *figures,
                *described[row.case],
                int(merged.is_finding(row)),
                *map(cell, (also_failed, "\n".join(row.warnings), row.backward_declined, row.fallback_check)),
                *[cell(promises.get(name, "")) for name in PROMISES],
                rmse_all,
                *(_timing_cells(merged, row) if is_timed else ()),
            ]
        )


def _timing_cells(merged: MergedRuns, row: Row) -> Sequence[object]:
    if not (measurements := merged.timings.get((row.device, row.case))):
        return [""] * (len(_TIMING_COLUMNS) - 1) + [
            inert_cell(merged.not_timed.get((row.device, row.case), ""))
        ]
    times: list[object] = [getattr(each, key) for each in measurements for key in _TIMES.values()]
    times += [""] * (2 * len(_TIMES) - len(times))
    first = measurements[0]
    return [*times, first.copy_rate or "", first.product_rate or "", inert_cell(first.conversions), ""]
