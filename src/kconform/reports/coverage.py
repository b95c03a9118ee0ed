"""The op-by-device matrix, and what each device leaves untested."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from kconform.backend import PROMISES
from kconform.dtypes import DTYPES, INTEGER_DTYPES
from kconform.families import by_family
from kconform.reports.failure_groups import gist
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.statuses import BADGES, Badge, in_words
from kconform.results.records import Result
from kconform.results.scope import is_finding

PARTLY = Badge("passed in part", "◐", "part")
NO_KERNEL = Badge("no kernel", "∅", "bare")
ABSENT = Badge("not in this run", "·", "absent")
LEGEND = [
    BADGES["passed"],
    PARTLY._replace(word="passed in part, or forward only"),
    BADGES["failed"]._replace(word="failed, crashed, timed out"),
    BADGES["xfailed"],
    BADGES["error"]._replace(word="harness error, unexpected pass"),
    BADGES["not_run"],
    BADGES["unsupported"],
    NO_KERNEL,
    ABSENT,
]
MOST_COLUMNS = 20
"""So many tiles fit across a laptop's screen."""
_TIERS = (
    ("crashed", "timeout", "failed"),
    ("error", "xpassed"),
    ("not_run",),
    ("xfailed",),
    ("passed",),
    ("unsupported",),
)
_PROMISE_STATUSES = {"kept": "passed", "broken": "failed", "unsupported": "unsupported"}
_REQUIRED = {"unsupported": "is unsupported", "xfailed": "has a known failure", "passed": "ran forward only"}


@dataclass
class Tile:
    """Some cases of one op on one device."""

    cases: int
    """How many such cases there are on any device."""
    counts: Counter[str] = field(default_factory=Counter)
    forward_only: int = 0
    no_kernel: bool = False

    def shown(self) -> list[str]:
        """The gravest statuses that it holds. Its number counts these, and its link lists them."""
        tiers = ([status for status in tier if self.counts[status]] for tier in _TIERS)
        return next(filter(None, tiers), [])

    def headline(self) -> tuple[Badge, int]:
        """The gravest thing to say, and of how many cases. Only a clean sweep looks like a pass."""
        if not (statuses := self.shown()):
            return ABSENT, 0
        if statuses == ["unsupported"]:
            return NO_KERNEL if self.no_kernel else BADGES["unsupported"], 0
        number = sum(self.counts[status] for status in statuses)
        if statuses == ["passed"] and (number < self.cases or self.forward_only):
            return PARTLY, number
        return BADGES[max(statuses, key=self.counts.__getitem__)], number

    def description(self, absence: str) -> str:
        absent = self.cases - self.counts.total()
        parts = [
            in_words(self.counts),
            self.no_kernel and self.counts and "the backend has no kernel",
            self.forward_only and f"{self.forward_only:,} forward only",
            absent and (f"{absent:,} {ABSENT.word}" if self.counts else absence),
        ]
        return ", ".join(part for part in parts if part)


class Slice(NamedTuple):
    """The cases that one of a device's columns stands for: those of some dtypes, of a promise, or all."""

    name: str
    dtypes: tuple[str, ...] = ()
    promise: str = ""

    @property
    def phrase(self) -> str:
        return f" as {self.promise}" if self.promise else f" in {self.name}" if self.dtypes else ""

    def filters(self, tile: Tile) -> dict[str, str]:
        """Those that list the cases that the tile counts."""
        if self.promise:
            return {"promise": ",".join(f"{self.promise}:{status}" for status in tile.shown())}
        filters = {"dtype": ",".join(self.dtypes), "status": ",".join(tile.shown())}
        return {name: value for name, value in filters.items() if value}


class Matrix:
    def __init__(self, merged: MergedRuns) -> None:
        distinct = merged.table.drop_duplicates("case")
        self._cases = Counter(zip(distinct["op"], distinct["dtype"], strict=True))
        self.ops = sorted({op for op, _ in self._cases})
        self.other_ops = sorted({op for device in merged.devices for op in device.known_ops} - set(self.ops))
        """Those of the suites that have no result on any device."""
        named = {op: family for source in merged.sources for op, family in source.families.items()}
        groups = by_family({op: named.get(op, "") for op in self.ops})
        # Results that name no family get no heading.
        self.families = groups if named else {"": self.ops}
        used = {dtype for _, dtype in self._cases}
        self.dtypes = [dtype for dtype in DTYPES if dtype in used] + sorted(used - set(DTYPES))
        declined = merged.table[merged.table["status"] == "unsupported"].drop_duplicates(["device", "op"])
        self._no_kernel = {(row.op, row.device) for row in declined.itertuples() if lacks_kernel(row)}
        self._tiles: dict[tuple[str, int, str], Tile] = {}
        self.troubled: set[str] = set()
        """The ops with a finding on some device."""
        sizes = merged.table.value_counts(["op", "device", "dtype", "status", "flags"], sort=False)
        for (op, device, dtype, status, flags), size in zip(sizes.index, sizes.tolist(), strict=True):
            tile = self._tiles[op, device, dtype] = self.tile(op, device, dtype)
            tile.counts[status] += size
            tile.forward_only += size if "forward_only" in flags else 0
            scope, result = (
                merged.devices[device].scope,
                {"status": status, "forward_only": "forward_only" in flags},
            )
            if status != "not_run" and is_finding(cast(Result, result), scope.require_all):
                self.troubled.add(op)
        self._promises: dict[tuple[str, int, str], Counter[str]] = defaultdict(Counter)
        for row in merged.rows:
            for name, status in promise_statuses(row) if row.promises else ():
                self._promises[row.op, row.device, name][status] += 1
        self.slices = self._slices()
        self.is_folded = len(self.slices) > 1 and len(self.slices) * len(merged.devices) > MOST_COLUMNS
        """Whether each device shows one slice at a time."""
        if self.is_folded:
            self.slices.insert(0, Slice("all"))

    def _slices(self) -> list[Slice]:
        integers = tuple(dtype for dtype in self.dtypes if dtype in INTEGER_DTYPES)
        together = integers if len(integers) > 1 else ()
        promised = {name for _, _, name in self._promises}
        return [
            *(Slice(dtype, (dtype,)) for dtype in self.dtypes if dtype not in together),
            *([Slice("integers", together)] if together else ()),
            *(Slice(name.replace("_", " "), promise=name) for name in PROMISES if name in promised),
        ]

    def tile(self, op: str, device: int, dtype: str) -> Tile:
        found = self._tiles.get((op, device, dtype))
        return found or Tile(self._cases[op, dtype], no_kernel=(op, device) in self._no_kernel)

    def slice_tile(self, op: str, device: int, part: Slice) -> Tile:
        if part.promise:
            counts = self._promises.get((op, device, part.promise), Counter())
            return Tile(counts.total(), counts)
        whole, *others = (self.tile(op, device, dtype) for dtype in part.dtypes or self.dtypes)
        for tile in (other for other in others if other.cases):
            sums = (
                whole.cases + tile.cases,
                whole.counts + tile.counts,
                whole.forward_only + tile.forward_only,
            )
            whole = Tile(*sums, whole.no_kernel)
        return whole

    def only_dtype(self, op: str, device: int, statuses: list[str]) -> str:
        """The dtype, if all the op's cases with these statuses are in one."""
        tiles = {dtype: self.tile(op, device, dtype) for dtype in self.dtypes}
        dtypes = [dtype for dtype, tile in tiles.items() if any(map(tile.counts.get, statuses))]
        return dtypes[0] if len(dtypes) == 1 else ""


def promise_statuses(row: Row) -> list[tuple[str, str]]:
    """Each promise that the case was held to, with the status that it alone would give."""
    statuses = _PROMISE_STATUSES | ({"broken": "xfailed"} if row.status == "xfailed" else {})
    return [(name, statuses[said]) for name, said in row.promises if said in statuses]


def lacks_kernel(row: Any) -> bool:
    """Results of the first release say so only in their message."""
    return bool(row.message.endswith(f" has no kernel for {row.op}"))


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
