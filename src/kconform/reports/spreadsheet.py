"""results.csv: one row for each result."""

from __future__ import annotations

import csv
import math
from functools import lru_cache
from operator import attrgetter
from typing import TextIO

from kconform.backend import PROMISES
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, pairs
from kconform.text import inert_cell

_TEXTS = ("op", "case", "dtype", "status", "check", "message", "reason", "function", "flags", "inputs_hash")
_NUMBERS = (*FIGURES, "seconds")
_CASE = ("level", "shapes", "params", "values", "layouts")
_REMARKS = ("also_failed", "warnings", "backward_declined", "fallback_check")


def write(merged: MergedRuns, file: TextIO) -> None:
    # Quoted, so that a spreadsheet that splits on semicolons or tabs starts no cell inside a message.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["label", "backend", *_TEXTS, *_NUMBERS, *_CASE, "finding", *_REMARKS, *PROMISES])
    texts, numbers = attrgetter(*_TEXTS), attrgetter(*_NUMBERS)
    cell = lru_cache(4096)(inert_cell)
    described = {
        name: [cell(text) for text in (level, pairs(shapes), pairs(params), values, pairs(layouts))]
        for name, (shapes, params, values, layouts, level, *_) in merged.cases.items()
    }
    for row in merged.rows:
        device = merged.devices[row.device]
        also_failed = "\n".join(map(": ".join, row.also_failed))
        writer.writerow(
            [
                *map(cell, (device.name, device.first.backend, *texts(row))),
                *["" if math.isnan(number) else number for number in numbers(row)],
                *described[row.case],
                int(merged.is_finding(row)),
                *map(cell, (also_failed, "\n".join(row.warnings), row.backward_declined, row.fallback_check)),
                *(cell(dict(row.promises).get(name, "")) for name in PROMISES),
            ]
        )
