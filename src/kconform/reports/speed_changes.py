"""Comparing the times of two columns: a baseline and new runs, or two backends that took turns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.speed_verdict import compare_speeds
from kconform.reports.timings import Measurement, duration
from kconform.text import count

WORDS = ("slower", "faster", "unclear", "the same")
"""A case gets the first of these that its forward or its backward has."""

Times = Mapping[str, list[Measurement]]


class SpeedChange(NamedTuple):
    case: str
    word: str
    detail: str


def times_of(merged: MergedRuns, column: Column) -> Times:
    return {case: each for (device, case), each in merged.timings.items() if merged.devices[device] is column}


def speed_changes(pairs: Sequence[tuple[Times, Times]]) -> list[list[SpeedChange]]:
    """For each pair, the cases that both sides timed. All pairs share one chance of a false alarm."""
    matched = [
        {case: list(zip(old[case], new[case], strict=False)) for case in new if case in old}
        for old, new in pairs
    ]
    comparisons = sum(len(directions) for cases in matched for directions in cases.values())
    return [[_change(case, each, comparisons) for case, each in cases.items()] for cases in matched]


def _change(case: str, directions: list[tuple[Measurement, Measurement]], comparisons: int) -> SpeedChange:
    words, details = [], []
    for old, new in directions:
        word, ratio, low, high = compare_speeds(old, new, comparisons)
        words.append(word)
        times = f"{duration(old.seconds)} → {duration(new.seconds)}"
        details.append(
            f"{new.direction} {times}, {word}: {_factor(ratio)} ({_factor(low)} to {_factor(high)})"
        )
    return SpeedChange(case, min(words, key=WORDS.index), "; ".join(details))


def _factor(ratio: float) -> str:
    return (
        f"{ratio:,.0f}x" if 100 <= ratio < 1e6 else f"{ratio:.2f}x" if 0.1 <= ratio < 100 else f"{ratio:.2g}x"
    )


def unlike_conditions(name: str, old: Times, new: Times) -> list[str]:
    """Warnings of what keeps times from being compared, or changes them though the kernel is the same."""
    shared = [(old[case][0], new[case][0]) for case in new if case in old]
    differences = {
        "timed with another number of threads": sum(
            a.threads != b.threads and b.clock == "cpu" for a, b in shared
        ),
        "timed with another kind of clock": sum(a.clock != b.clock for a, b in shared),
        "timed with other conversions left out": sum(
            bool(a.excluded_seconds) != bool(b.excluded_seconds) for a, b in shared
        ),
        "timed in the baseline only": sum(case not in new for case in old),
        "timed in the new runs only": sum(case not in old for case in new),
    }
    return [f"{name}: {count(cases, 'case')} {what}." for what, cases in differences.items() if cases]


class Race(NamedTuple):
    """Two backends whose rounds took turns in one run."""

    first: str
    other: str
    changes: list[SpeedChange]

    def headline(self) -> str:
        tally = Counter(change.word for change in self.changes)
        # In the words of the winner, so that "faster" and "slower" cannot be read the wrong way round.
        phrases = {
            "slower": f"{self.first} is faster than {self.other}",
            "faster": f"{self.other} is faster than {self.first}",
            "the same": f"{self.first} and {self.other} are the same",
            "unclear": f"{self.first} against {self.other} is unclear",
        }
        return "; ".join(
            [f"{phrase} in {count(tally[word], 'case')}" for word, phrase in phrases.items() if tally[word]]
        )

    def ordered(self) -> list[SpeedChange]:
        return sorted(self.changes, key=lambda change: WORDS.index(change.word))


def races(merged: MergedRuns) -> list[Race]:
    """Each column against the first that shared a batch with it. A run's first --backend is that one."""
    columns = sorted(merged.devices, key=lambda column: not column.first.header.get("bench_baseline"))
    times = {column: times_of(merged, column) for column in columns} if merged.timings else {}
    owners: dict[str, Column] = {}
    pairs: dict[tuple[Column, Column], dict[str, list[Measurement]]] = {}
    for column, cases in times.items():
        for case, measurements in cases.items():
            first = owners.setdefault(f"{measurements[0].batch} {case}", column)
            if first is not column and measurements[0].batch:
                pairs.setdefault((first, column), {})[case] = measurements
    changes = speed_changes([(times[first], cases) for (first, _), cases in pairs.items()])
    return [Race(first.name, other.name, each) for (first, other), each in zip(pairs, changes, strict=True)]
