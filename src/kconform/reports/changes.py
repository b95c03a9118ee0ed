"""What changed between two sets of runs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kconform.backend import REDUCED_MODES
from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.statuses import BADGES, FAILING, PASSING, UNTRIED, Badge
from kconform.reports.warnings import different_inputs, different_suites
from kconform.text import count, figure, listed, one_line

KINDS = {
    "broke": Badge("New failures", "✕", "bad"),
    "lost": Badge("Lost coverage", "?", "gap"),
    "grew": Badge("Grown error", "↗", "warn"),
    "fixed": Badge("Fixes", "✓", "good"),
    "gained": Badge("New coverage", "+", "part"),
}
GROWTH = 2.0
_ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24, "float64": 2.0**-53}


class Change(NamedTuple):
    device: str
    op: str
    case: str
    what: str
    """The same for many cases, such as "passed → crashed"."""
    detail: str
    present: bool
    """Whether the new runs hold the case."""


@dataclass
class Changes:
    by_kind: dict[str, list[Change]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    pairs: list[tuple[Column | None, Column | None]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    still_failing: int = 0

    @property
    def new_devices(self) -> list[Column]:
        return [new for _, new in self.pairs if new]

    @property
    def incomplete(self) -> bool:
        """The new runs have a gap that the old ones did not, so they may hide a failure."""
        return any(new and new.gaps and not (old and old.gaps) for old, new in self.pairs)

    @property
    def regressed(self) -> bool:
        return bool(self.by_kind["broke"] or self.by_kind["lost"]) or self.incomplete

    def verdict(self, since: str = "") -> str:
        counts = [
            phrase
            for kind, phrase in (
                ("broke", count(len(self.by_kind["broke"]), "new failure")),
                ("lost", f"coverage lost in {count(len(self.by_kind['lost']), 'case')}"),
                ("grew", f"grown error in {count(len(self.by_kind['grew']), 'case')}"),
            )
            if self.by_kind[kind]
        ]
        if self.regressed:
            return f"Regression{since}: {listed(counts + ['an incomplete run'] * self.incomplete)}"
        return f"No regression{since}" + (f", but {counts[0]}" if counts else "")

    def grouped(self, kind: str) -> list[list[Change]]:
        alike = defaultdict(list)
        for change in self.by_kind[kind]:
            alike[change.device, change.op, change.what].append(change)
        # What used to pass comes first.
        return sorted(alike.values(), key=lambda group: (not group[0].what.startswith("passed"), -len(group)))

    def upgrades(self) -> list[str]:
        """How each device's hardware, libraries and options differ from before."""
        lines = []
        for old, new in self.pairs:
            if old and new:
                before, after = ({"device": d.first.hardware, **d.first.settings} for d in (old, new))
                moves = [
                    f"{key} {before.get(key, 'none')} → {after.get(key, 'none')}"
                    for key in before | after
                    if before.get(key) != after.get(key)
                ]
                moves = [f"was {old.name}", *moves] if old.first.label != new.first.label else moves
                lines += [f"{new.name}: {', '.join(moves)}"] if moves and not new.unavailable else []
            elif only := old or new:
                lines.append(f"{only.name}: only in the {'old' if old else 'new'} runs")
        return lines


def compare(old: MergedRuns, new: MergedRuns) -> Changes:
    changes = Changes(pairs=_pair(old.devices, new.devices))
    old_rows, new_rows = _by_device(old), _by_device(new)
    for before, after in changes.pairs:
        name = next(device.name for device in (after, before) if device)
        was, now = old_rows[before], new_rows[after]
        for case, row in (was | now).items():
            pair = was.get(case), now.get(case)
            if found := _change(*pair):
                kind, what, detail = found
                changes.by_kind[kind].append(Change(name, row.op, case, what, detail, case in now))
            elif case in now and row.status in FAILING:
                changes.still_failing += 1
    changes.warnings = [*different_suites(old.devices + new.devices), *different_inputs(old.rows + new.rows)]
    for before, after in changes.pairs:
        changes.warnings += _other_yardsticks(before, after) if before and after else ()
    for age, merged in (("old", old), ("new", new)):
        changes.warnings += [f"In the {age} runs, {gap}" for device in merged.devices for gap in device.gaps]
    return changes


def _other_yardsticks(old: Column, new: Column) -> Iterator[str]:
    """What may change a verdict though the kernels are the same."""
    was, now = (device.first.options.get("seed", "none") for device in (old, new))
    if was != now:
        yield f"{new.name}: the seeds differ ({was} before, {now} now), so a change may be due to the inputs."
    for op in sorted(old.replaced_references | new.replaced_references):
        was, now = (device.replaced_references.get(op, "the standard one") for device in (old, new))
        if was != now:
            yield f"{new.name}: the references of {op} differ ({was} before, {now} now)."


def _by_device(merged: MergedRuns) -> defaultdict[Column | None, dict[str, Row]]:
    rows: defaultdict[Column | None, dict[str, Row]] = defaultdict(dict)
    for row in merged.rows:
        rows[merged.devices[row.device]][row.case] = row
    return rows


def _pair(old: list[Column], new: list[Column]) -> list[tuple[Column | None, Column | None]]:
    """Match columns by the most that they share: versions change between releases, and labels may."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    keys: list[Callable[[Column], object]] = [
        lambda d: (d.first.label, d.first.backend, d.first.hardware, d.first.software, str(d.first.options)),
        lambda d: (d.first.label, d.first.backend, d.first.hardware, str(d.first.options)),
        lambda d: (d.first.label, d.first.backend, d.first.hardware),
        lambda d: (d.first.label, d.first.backend),
        lambda d: (d.first.backend, d.first.hardware),
        lambda d: d.first.label,
        lambda d: d.first.backend,
    ]
    unmatched = list(old)
    partners: dict[Column, Column] = {}
    for key in keys:
        times = Counter(map(key, unmatched))
        only = {key(device): device for device in unmatched if times[key(device)] == 1}
        partners = {device: only[key(device)] for device in new if key(device) in only} | partners
        unmatched = [device for device in unmatched if device not in partners.values()]
    return [*((partners.get(device), device) for device in new), *((device, None) for device in unmatched)]


def _change(old: Row | None, new: Row | None) -> tuple[str, str, str] | None:
    """The kind of change, what happened, and its detail."""
    was, now = (row.status if row else "not_run" for row in (old, new))
    if old and new and was in PASSING and now in PASSING:
        return _change_in_pass(old, new)
    kind = None
    if (now in FAILING and was not in FAILING) or (now == "xfailed" and was in PASSING):
        kind = "broke"
    elif now in PASSING:
        kind = "gained" if was in UNTRIED else "fixed"
    elif now in UNTRIED and was not in UNTRIED:
        kind = "lost"
    if kind is None:
        return None
    # A gradient is not mended by no longer being checked, nor a value by a wider tolerance.
    if kind == "fixed" and old and new and (weaker := _weakening(old, new)):
        return "lost", f"{_state(old)} → {weaker}", ""
    return kind, f"{_state(old)} → {_state(new)}", one_line(new.message) if new else ""


def _state(row: Row | None) -> str:
    if row is None:
        return "absent"
    return BADGES[row.status].word + (f" ({row.check})" if row.check else "")


def _weakening(old: Row, new: Row) -> str:
    if "forward_only" in new.flags and "forward_only" not in old.flags:
        return "passed, forward only"
    if old.has_gradients and not new.has_gradients:
        return "passed, without gradients"
    if modes := [mode for mode in REDUCED_MODES if mode in new.flags and mode not in old.flags]:
        return f"passed, with limits that allow for {' and '.join(modes)}"
    return "passed only by its own tolerance" if "lenient" in new.flags and "lenient" not in old.flags else ""


def _change_in_pass(old: Row, new: Row) -> tuple[str, str, str] | None:
    if weaker := _weakening(old, new):
        return "lost", f"passed → {weaker}", ""
    if old.packed_tensors == new.packed_tensors or old.inputs_hash != new.inputs_hash:
        return None
    before = {tensor.name: tensor.figures["diff2"] for tensor in old.tensors()}
    for name, shape, figures in new.tensors():
        # Rounding alone leaves about half a unit, and the error of a few elements is mostly luck.
        floor = _ROUNDING.get(new.dtype, _ROUNDING["float32"]) / 2
        factor = GROWTH + 8 / math.sqrt(max(math.prod(shape), 1))
        if name in before and figures["diff2"] > factor * max(before[name], floor):
            return (
                "grew",
                f"error of {name} grew",
                f"diff2 {figure(before[name])} → {figure(figures['diff2'])}",
            )
    return None
