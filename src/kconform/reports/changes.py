"""What changed between two sets of runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kconform.reports import pairing, speed_changes
from kconform.reports.case_changes import KINDS as KINDS
from kconform.reports.case_changes import difference, state
from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.statuses import FAILING, PASSING
from kconform.reports.warnings import different_inputs
from kconform.results.retired import is_retired
from kconform.text import clean, count, listed


class Change(NamedTuple):
    device: str
    op: str
    case: str
    what: str
    """The same for many cases, such as "passed → crashed"."""
    detail: str
    present: bool
    """Whether the new runs hold the case."""


class Side(NamedTuple):
    """The baseline, or the new runs."""

    name: str
    """Its paths, as the user gave them."""
    devices: list[Column]

    def description(self) -> str:
        sources = [source for device in self.devices for source in device.sources]
        days = sorted({source.started[:10] for source in sources} - {""})
        levels = listed(list(dict.fromkeys(source.level for source in sources if source.level)))
        results = count(sum(device.counts.total() for device in self.devices), "result")
        parts = [
            f"{results} of {listed([device.name for device in self.devices])}",
            levels and f"{levels} level",
            "run " + " to ".join(dict.fromkeys([days[0], days[-1]])) if days else "",
        ]
        return "; ".join(filter(None, parts))


@dataclass
class Changes:
    old: Side
    new: Side
    pairs: list[pairing.Pair]
    by_kind: dict[str, list[Change]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    warnings: list[str] = field(default_factory=list)
    still_failing: int = 0

    @property
    def sides(self) -> dict[str, Side]:
        return {"Baseline": self.old, "New runs": self.new}

    @property
    def kinds(self) -> list[str]:
        """Those that were looked for."""
        is_timed = any(self.by_kind[word] for word in speed_changes.WORDS)
        return [kind for kind in KINDS if is_timed or kind not in speed_changes.WORDS]

    @property
    def incomplete(self) -> bool:
        """The new runs have a gap that the old ones did not, so they may hide a failure."""
        return any(new and new.gaps and not (old and old.gaps) for old, new in self.pairs)

    @property
    def regressions(self) -> list[str]:
        """A phrase for each way in which the new runs are worse."""
        broke, slower, lost = (len(self.by_kind[kind]) for kind in ("broke", "slower", "lost"))
        phrases = {
            count(broke, "new failure"): broke,
            f"slower in {count(slower, 'case')}": slower,
            f"coverage lost in {count(lost, 'case')}": lost,
            "an incomplete run": self.incomplete,
        }
        return [phrase for phrase, applies in phrases.items() if applies]

    @property
    def has_findings(self) -> bool:
        """A newly run case that fails is no regression, but it needs as much attention."""
        return bool(self.regressions or self.by_kind["untried"])

    @property
    def tone(self) -> str:
        return "bad" if self.has_findings else "warn" if self.by_kind["grew"] else "good"

    def verdict(self, since: str = "") -> str:
        untried, grew = (len(self.by_kind[kind]) for kind in ("untried", "grew"))
        failing = [f"{count(untried, 'newly run case')} that fail{'s' * (untried == 1)}"] * bool(untried)
        lesser = [f"grown error in {count(grew, 'case')}"] * bool(grew)
        if self.regressions:
            return "; also ".join([f"Regression{since}: {listed(self.regressions + lesser)}", *failing])
        if failing:
            return listed(failing + lesser) + since
        return f"No regression{since}" + (f", but {listed(lesser)}" if lesser else "")

    def grouped(self, kind: str) -> list[list[Change]]:
        alike = defaultdict(list)
        for change in self.by_kind[kind]:
            alike[change.device, change.op, change.what].append(change)
        # What used to pass comes first, except among the retired, where it is the least news.
        first = kind != "retired"
        return sorted(
            alike.values(), key=lambda each: (each[0].what.startswith("passed") != first, -len(each))
        )

    def upgrades(self) -> list[str]:
        return [line for pair in self.pairs for line in pairing.upgrades(*pair)]


def compare(
    old: MergedRuns, new: MergedRuns, old_paths: Sequence[Path], new_paths: Sequence[Path]
) -> Changes:
    changes = Changes(
        _side(old, old_paths), _side(new, new_paths), pairing.pair_columns(old.devices, new.devices)
    )
    changes.warnings = [*pairing.other_suites(changes.pairs), *different_inputs(old.rows + new.rows)]
    old_rows, new_rows = _by_device(old), _by_device(new)
    for before, after in changes.pairs:
        changes.warnings += pairing.other_yardsticks(before, after) if before and after else ()
        _compare_cases(changes, (before, after), old_rows[before], new_rows[after])
    _compare_times(changes, old, new)
    for age, merged in (("old", old), ("new", new)):
        changes.warnings += [f"In the {age} runs, {gap}" for device in merged.devices for gap in device.gaps]
    return changes


def _compare_cases(changes: Changes, pair: pairing.Pair, was: dict[str, Row], now: dict[str, Row]) -> None:
    name = next(device.name for device in reversed(pair) if device)
    sources = pair[1].sources if pair[1] else []
    commands = []
    for case, row in (was | now).items():
        if not (found := difference(was.get(case), now.get(case))):
            changes.still_failing += case in now and row.status in FAILING
            continue
        kind, what, detail = found
        if case not in now and (source := next((s for s in sources if is_retired(s.header, case)), None)):
            kind, what = "retired", f"{state(row)} → retired"
            if row.status not in PASSING:
                detail = f"To run it: {source.rerun_command(case)}"
                commands += [source.rerun_command(case)] * (row.status in FAILING)
        changes.by_kind[kind].append(Change(name, row.op, case, what, detail, case in now))
    if commands:
        which = "it" if len(commands) == 1 else "the first"
        changes.warnings.append(
            f"{name}: {count(len(commands), 'retired case')} failed in the baseline, and may still fail."
            f" To run {which}: {commands[0]}"
        )


def _compare_times(changes: Changes, old: MergedRuns, new: MergedRuns) -> None:
    pairs = [(before, after) for before, after in changes.pairs if before and after]
    times = [
        (speed_changes.times_of(old, before), speed_changes.times_of(new, after)) for before, after in pairs
    ]
    ops = {row.case: row.op for row in new.rows} if old.timings else {}
    for (_, column), both, found in zip(pairs, times, speed_changes.speed_changes(times), strict=True):
        changes.warnings += speed_changes.unlike_conditions(column.name, *both)
        for case, word, detail in found:
            changes.by_kind[word].append(Change(column.name, ops[case], case, word, detail, True))
        for (device, case), reason in new.not_timed.items():
            if new.devices[device] is column and case in both[0]:
                lost = Change(column.name, ops[case], case, "timed → not timed", reason, True)
                changes.by_kind["lost"].append(lost)


def _side(merged: MergedRuns, paths: Sequence[Path]) -> Side:
    # "." and ".." would tell a reader nothing.
    names = [clean(path if path.name not in ("", "..") else path.resolve().name) for path in paths]
    return Side(listed(names), merged.devices)


def _by_device(merged: MergedRuns) -> defaultdict[Column | None, dict[str, Row]]:
    rows: defaultdict[Column | None, dict[str, Row]] = defaultdict(dict)
    for row in merged.rows:
        rows[merged.devices[row.device]][row.case] = row
    return rows
