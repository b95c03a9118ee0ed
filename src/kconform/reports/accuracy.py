"""For each op, how near each device comes to the limit, and the figures that vendors read."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, Row

# The axis is logarithmic. A bin never straddles the limit; the end bins take all that lies beyond.
DECADES = 2
BINS_PER_DECADE = 10
BINS = 2 * DECADES * BINS_PER_DECADE
_EDGES = np.logspace(-DECADES, DECADES, BINS + 1)[1:-1]


@dataclass
class ErrorHistogram:
    """One op on one device."""

    worst: Row
    bins: Counter[int] = field(default_factory=Counter)
    figures: dict[str, list[float]] = field(default_factory=dict)
    """For each dtype, the worst of each of FIGURES."""

    def bars(self, inside: bool, height: int) -> str:
        """An SVG path of the bins on one side of the limit, one unit wide each."""
        tallest = max(self.bins.values())
        return "".join(
            f"M{place} {height}v-{3 + (height - 3) * math.sqrt(cases / tallest):.1f}h.85V{height}z"
            for place, cases in sorted(self.bins.items())
            if (place < BINS // 2) == inside
        )

    @property
    def beyond(self) -> int:
        return sum(cases for place, cases in self.bins.items() if place >= BINS // 2)


def histograms(merged: MergedRuns) -> dict[str, dict[int, ErrorHistogram]]:
    """By op, then device."""
    table = merged.table.reset_index(drop=True).dropna(subset=["ratio"])
    found: defaultdict[str, dict[int, ErrorHistogram]] = defaultdict(dict)
    if table.empty:
        return found
    for position in table.groupby(["op", "device"])["ratio"].idxmax().tolist():
        row = merged.rows[position]
        found[row.op][row.device] = ErrorHistogram(row)
    places = np.searchsorted(_EDGES, table["ratio"].to_numpy()).tolist()
    for (op, device, place), cases in Counter(zip(table["op"], table["device"], places, strict=True)).items():
        found[op][device].bins[place] = cases
    worst = table.groupby(["op", "device", "dtype"])[list(FIGURES)].max()
    for (op, device, dtype), figures in zip(worst.index, worst.to_numpy().tolist(), strict=True):
        found[op][device].figures[dtype] = figures
    return found
