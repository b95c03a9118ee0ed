"""For each op, how near each device comes to the limit, and the figures that vendors read.

Devices are compared only on what all of them computed: the same cases and inputs, and the outputs apart
from the gradients.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kconform.dtypes import DTYPES
from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, Row

# The axis is logarithmic. A bin never straddles the limit; the end bins take all that lies beyond.
DECADES = 2
BINS_PER_DECADE = 10
BINS = 2 * DECADES * BINS_PER_DECADE
_EDGES = np.logspace(-DECADES, DECADES, BINS + 1)[1:-1]
_PARTS = ("outputs", "gradients")
_LEAST_KEPT = 0.25
"""A device that would leave less than this share of a comparison's cases gets a comparison of its own."""

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass
class Histogram:
    """The error over the limit, in some cases of one op on one device."""

    bins: list[int]
    worst: Row
    ratio: float
    """That of the worst case, in the tensors that count here."""

    @property
    def cases(self) -> int:
        return sum(self.bins)

    @property
    def beyond(self) -> int:
        return sum(self.bins[BINS // 2 :])

    def bars(self, inside: bool, height: int, tallest: int) -> str:
        """An SVG path of the bins on one side of the limit, one unit wide each."""
        return "".join(
            f"M{place} {height}v-{3 + (height - 3) * math.sqrt(cases / tallest):.1f}h.85V{height}z"
            for place, cases in enumerate(self.bins)
            if cases and (place < BINS // 2) == inside
        )


class Strip(NamedTuple):
    device: Column
    own: Histogram
    shared: Histogram | None
    """Of what every device measured."""
    unseen_failures: int
    """The cases that failed although their figures are within the limit."""


class Line(NamedTuple):
    device: Column
    measured: int
    """All its cases of this dtype and part, shared or not."""
    figures: list[float]
    """The worst of each of FIGURES in the shared cases."""


class Comparison(NamedTuple):
    dtype: str
    part: str
    cases: int
    lines: list[Line]


class OpAccuracy(NamedTuple):
    strips: list[Strip]
    comparisons: list[Comparison]


def by_op(merged: MergedRuns) -> dict[str, OpAccuracy]:
    measured: defaultdict[str, defaultdict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in merged.rows:
        if not math.isnan(row.ratio):
            measured[row.op][row.device].append(row)
    return {
        op: _accuracy([merged.devices[number] for number in measured[op]], list(measured[op].values()))
        for op in sorted(measured)
    }


def _accuracy(devices: list[Column], results: list[list[Row]]) -> OpAccuracy:
    """Of one op. `results` has each device's rows."""
    places, dtypes = _line_up(devices, results)
    figures = np.full((len(devices), len(dtypes), len(_PARTS), len(FIGURES)), np.nan)
    for of_device, at, rows in zip(figures, places, results, strict=True):
        of_device[at] = _by_part(rows)
    ratios = figures[..., 0]
    measured = ~np.isnan(ratios)
    shared = np.fmax.reduce(np.where(measured.all(0), ratios, np.nan), -1)
    strips = [
        Strip(device, own, _histogram(rows, common[at]), sum(row.ratio <= 1 for row in rows if row.check))
        for device, rows, at, common in zip(devices, results, places, shared, strict=True)
        if (own := _histogram(rows, np.array([row.ratio for row in rows])))
    ]
    comparisons = []
    order, of_case = dict.fromkeys([*DTYPES, *sorted(set(dtypes))]), np.array(dtypes)
    for dtype in (each for each in order if each in dtypes):
        for axis, part in enumerate(_PARTS):
            held = measured[..., axis] & (of_case == dtype)
            for chosen, cases in _comparable(held):
                worst = np.fmax.reduce(figures[chosen][:, cases, axis], 1).tolist()
                lines = [
                    Line(devices[i], int(held[i].sum()), each) for i, each in zip(chosen, worst, strict=True)
                ]
                comparisons.append(Comparison(dtype, part, int(cases.sum()), lines))
    return OpAccuracy(strips, comparisons)


def _line_up(devices: list[Column], results: list[list[Row]]) -> tuple[list[list[int]], list[str]]:
    """Each row's place, which it shares with those of its case, inputs and reference; each place's dtype."""
    known: dict[tuple[str, ...], int] = {}
    hashes: dict[tuple[str, str, bool], str] = {}
    places: list[list[int]] = []
    for device, rows in zip(devices, results, strict=True):
        setting = repr((device.first.options.get("seed"), device.replaced_references.get(rows[0].op)))
        places.append([])
        for row in rows:
            # The hash covers the upstream gradients too, which a forward-only kernel is not given.
            usual = hashes.setdefault((row.case, setting, "forward_only" in row.flags), row.inputs_hash)
            inputs = row.inputs_hash if usual and usual != row.inputs_hash else ""
            places[-1].append(known.setdefault((row.dtype, row.case, setting, inputs), len(known)))
    return places, [key[0] for key in known]


def _by_part(rows: Sequence[Row]) -> Floats:
    """For each row, the worst figures of its outputs, and those of its gradients."""
    worst = np.full((len(rows) * len(_PARTS), len(FIGURES)), np.nan)
    # An error of NaN is as bad as can be, which leaves NaN to mean "not measured".
    parsed = json.loads(f"[{','.join(row.packed_tensors for row in rows)}]".replace('"nan"', '"inf"'))
    slots = [2 * at + tensor[0].startswith("grad ") for at, each in enumerate(parsed) for tensor in each]
    np.fmax.at(worst, slots, np.abs(np.array([tensor[2:] for each in parsed for tensor in each], float)))
    return worst.reshape(len(rows), len(_PARTS), -1)


def _histogram(rows: Sequence[Row], ratios: Floats) -> Histogram | None:
    if not len(present := ratios[~np.isnan(ratios)]):
        return None
    bins = np.bincount(np.searchsorted(_EDGES, present), minlength=BINS)
    return Histogram(bins.tolist(), rows[int(np.nanargmax(ratios))], float(present.max()))


def _comparable(held: Mask) -> Iterator[tuple[list[int], Mask]]:
    """Sets of devices, each with the cases that all of them hold. Every device is in at least one."""
    sizes = held.sum(1).tolist()
    widest_first = sorted((i for i, size in enumerate(sizes) if size), key=lambda i: -sizes[i])
    left = widest_first
    while left:
        chosen, cases = [left[0]], held[left[0]]
        for other in widest_first:
            both = cases & held[other]
            least = max(_LEAST_KEPT * cases.sum(), 1) if chosen[1:] else 1
            if other != left[0] and both.sum() >= least:
                chosen.append(other)
                cases = both
        yield sorted(chosen), cases
        left = [each for each in left if each not in chosen]
