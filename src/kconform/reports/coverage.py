"""The op-by-device matrix, and what each device leaves untested."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kconform.backend import PROMISES
from kconform.dtypes import DTYPES
from kconform.families import by_family
from kconform.reports.failure_groups import gist
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.statuses import BADGES, KERNEL_FAULTS, Badge, in_words

PARTLY = Badge("passed in part", "◐", "part")
ABSENT = Badge("not in this run", "·", "absent")
LEGEND = [
    BADGES["passed"],
    PARTLY._replace(word="passed in part, or forward only"),
    BADGES["failed"]._replace(word="failed, crashed, timed out"),
    BADGES["xfailed"],
    BADGES["error"]._replace(word="harness error, unexpected pass"),
    BADGES["not_run"],
    BADGES["unsupported"],
    ABSENT,
]
_PROMISE_STATUSES = {"kept": "passed", "broken": "failed", "unsupported": "unsupported"}
_REQUIRED = {"unsupported": "is unsupported", "xfailed": "has a known failure", "passed": "ran forward only"}


@dataclass
class Tile:
    """One op in one dtype on one device."""

    cases: int
    """How many such cases there are on any device."""
    counts: Counter[str] = field(default_factory=Counter)
    forward_only: int = 0

    def headline(self) -> tuple[Badge, int]:
        """The gravest thing to say, and of how many cases. Only a clean sweep looks like a pass."""
        counts = self.counts
        for statuses in (KERNEL_FAULTS, ("error", "xpassed"), ("not_run",), ("xfailed",)):
            if number := sum(counts[status] for status in statuses):
                return BADGES[max(statuses, key=counts.__getitem__)], number
        if passed := counts["passed"]:
            return BADGES["passed"] if passed == self.cases and not self.forward_only else PARTLY, passed
        return (BADGES["unsupported"], 0) if counts else (ABSENT, 0)

    def description(self) -> str:
        absent = self.cases - self.counts.total()
        parts = [
            in_words(self.counts),
            self.forward_only and f"{self.forward_only:,} forward only",
            absent and f"{absent:,} {ABSENT.word}",
        ]
        return ", ".join(part for part in parts if part) or "no such cases"


class Matrix:
    def __init__(self, merged: MergedRuns) -> None:
        distinct = merged.table.drop_duplicates("case")
        self._cases = Counter(zip(distinct["op"], distinct["dtype"], strict=True))
        self.ops = sorted({op for op, _ in self._cases})
        named = {op: family for source in merged.sources for op, family in source.families.items()}
        groups = by_family({op: named.get(op, "") for op in self.ops})
        # Results that name no family get no heading.
        self.families = groups if named else {"": self.ops}
        used = {dtype for _, dtype in self._cases}
        self.dtypes = [dtype for dtype in DTYPES if dtype in used] + sorted(used - set(DTYPES))
        self._tiles: dict[tuple[str, int, str], Tile] = {}
        sizes = merged.table.value_counts(["op", "device", "dtype", "status", "flags"], sort=False)
        for (op, device, dtype, status, flags), size in zip(sizes.index, sizes.tolist(), strict=True):
            tile = self._tiles[op, device, dtype] = self.tile(op, device, dtype)
            tile.counts[status] += size
            tile.forward_only += size if "forward_only" in flags else 0
        self._promises: dict[tuple[str, int, str], Counter[str]] = defaultdict(Counter)
        for row in merged.rows:
            for name, said in row.promises:
                if status := _PROMISE_STATUSES.get(said):
                    is_known = (status, row.status) == ("failed", "xfailed")
                    self._promises[row.op, row.device, name][row.status if is_known else status] += 1
        self.promises = [name for name in PROMISES if any(key[2] == name for key in self._promises)]

    def promise_tile(self, op: str, device: int, promise: str) -> Tile:
        counts = self._promises.get((op, device, promise), Counter())
        return Tile(counts.total(), counts)

    def tile(self, op: str, device: int, dtype: str) -> Tile:
        return self._tiles.get((op, device, dtype)) or Tile(self._cases[op, dtype])


def unsupported(merged: MergedRuns) -> dict[int, list[list[Row]]]:
    """For each device, its unsupported cases by op and reason, commonest first."""
    alike = defaultdict(list)
    gists: dict[str, str] = {}
    for row in merged.rows:
        if row.status == "unsupported":
            if row.message not in gists:
                gists[row.message] = gist(row.message)
            alike[row.device, row.op, gists[row.message]].append(row)
    by_device = defaultdict(list)
    for rows in sorted(alike.values(), key=len, reverse=True):
        by_device[rows[0].device].append(rows)
    return dict(sorted(by_device.items()))


def required(merged: MergedRuns) -> list[tuple[str, list[Row]]]:
    """The cases that only --require-all makes findings, by device, op and cause."""
    alike = defaultdict(list)
    for row in merged.rows:
        if row.status in _REQUIRED and merged.is_finding(row):
            alike[row.device, row.op, row.status].append(row)
    return [(_REQUIRED[rows[0].status], rows) for rows in sorted(alike.values(), key=len, reverse=True)]
