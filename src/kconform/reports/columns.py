"""Sorts results files into the columns of a report, one for each device, and gives each its verdict."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS, NOT_VERIFIED
from kconform.reports.gaps import cut_short, misfits
from kconform.reports.results_file import ResultsFile, split
from kconform.reports.rows import Row, pairs
from kconform.reports.statuses import Badge
from kconform.results.scope import Scope
from kconform.text import count, one_line


class ProfileVerdict(NamedTuple):
    """Whether a device conforms to a profile. The report only shows it."""

    name: str
    holds: bool | None
    """None until a certificate covers the whole claim."""
    reason: str = ""
    """Why it does not hold."""
    certificate: str = ""
    """The certificate's address, relative to the report."""

    @property
    def word(self) -> str:
        return {True: "conforms", False: "does not conform", None: "not decided"}[self.holds]

    @property
    def words(self) -> str:
        return f"{self.word} {'for' if self.holds is None else 'to'} {self.name}"


@dataclass(eq=False)
class Column:
    name: str
    sources: list[ResultsFile]
    scope: Scope = field(default_factory=Scope)
    counts: Counter[str] = field(default_factory=Counter)
    """Of the rows. The scope also counts the planned cases that have no row."""
    flags: Counter[str] = field(default_factory=Counter)
    gaps: list[str] = field(default_factory=list)
    """A sentence for each reason why the results are not those of a whole run."""
    profile: ProfileVerdict | None = None

    @property
    def first(self) -> ResultsFile:
        return self.sources[0]

    @property
    def unavailable(self) -> str:
        return next((source.unavailable for source in self.sources if source.unavailable), "")

    @property
    def emulation(self) -> list[str]:
        return list(dict.fromkeys(note for source in self.sources for note in source.emulation))

    @property
    def replaced_references(self) -> dict[str, str]:
        return {op: file for source in self.sources for op, file in source.replaced_references.items()}

    @property
    def narrowing(self) -> str:
        """What was given to choose among a level's cases. Empty if some run took a whole level."""
        given = dict.fromkeys(source.selection or "" for source in self.sources)
        return "" if "" in given else "; ".join(given)

    @property
    def selections(self) -> list[str]:
        return list(dict.fromkeys(source.selection_text for source in self.sources))

    @cached_property
    def known_ops(self) -> set[str]:
        """Selected or not."""
        return {op for source in self.sources for op in (*source.suite_ops, *source.families, *source.ops)}

    def absence(self, op: str) -> str:
        """Why a case of this op has no result here."""
        if self.unavailable:
            return "the device could not start"
        # A file lists the families of the ops that its run selected, unless they have none.
        left_out = all(source.families and op not in source.families for source in self.sources)
        if self.gaps and not (op and left_out):
            return "no result, and the run is incomplete"
        if op and all(source.kernels is not None and op not in source.kernels for source in self.sources):
            return "not selected, and the backend has no kernel for it"
        return "not selected"

    def tally(self, rows: list[Row], require_all: bool) -> None:
        required = require_all or "require_all" in self.first.options
        scope = self.scope = Scope(required, sorted(self.replaced_references), bool(self.unavailable))
        scope.triples = max((source.triples for source in self.sources if source.triples), default=None)
        for row in rows:
            scope.add(row.as_result())
            self.flags.update(row.flags.split())
        self.counts = scope.statuses.copy()
        stopped, absent = cut_short(self.sources, {row.case for row in rows if row.status != "not_run"})
        if absent:
            scope.statuses["not_run"] += absent
            scope.findings += absent
        if self.unavailable:
            self.gaps = [f"{self.name} could not start: {one_line(self.unavailable, 400)}"]
            return
        gaps = list(misfits(self.sources))
        if not_run := scope.statuses["not_run"]:
            stopped = stopped or [f"the run was cut short, with {count(not_run, 'case')} not run."]
        scope.results_missing = bool(gaps or (stopped and not not_run))
        self.gaps = [f"{self.name}: {gap}" for gap in gaps + stopped]

    @property
    def run_errors(self) -> dict[str, str]:
        """What fails the run though no single result shows it, under the name of a test for that."""
        errors = {}
        gaps = self.gaps or (self.scope.sentences if self.scope.exit_code == NOT_VERIFIED else ())
        if gaps and not self.counts["not_run"]:
            errors["run is complete"] = " ".join(gaps)
        if self.profile and self.profile.holds is False:
            errors["claim holds"] = f"{self.profile.words}: {self.profile.reason}"
        return errors

    @property
    def has_findings(self) -> bool:
        return self.scope.findings > self.scope.statuses["not_run"]

    @property
    def verdict(self) -> Badge:
        """Only a clean sweep against the standard references looks like a pass."""
        scope, word = self.scope, self.scope.headline
        if self.has_findings:
            return Badge(word, "✕", "bad")
        if self.gaps:
            return Badge(word, "?", "gap")
        if scope.replaced_references:
            return Badge(word, "!", "warn")
        if self.counts["xfailed"]:
            return Badge(word, "▲", "known")
        if self.counts["passed"] == scope.weak_passes:
            return Badge(word, "\N{EN DASH}", "none")
        in_part = self.counts["unsupported"] or scope.forward_only
        return Badge(word, "◐", "part") if in_part else Badge(word, "✓", "good")


def headline(devices: list[Column]) -> str:
    if len(devices) == 1:
        return f"{devices[0].name}: {devices[0].scope.headline}"
    worst_first = sorted(devices, key=lambda device: (not device.has_findings, not device.scope.exit_code))
    (first, times), *others = Counter(
        "findings" if device.has_findings else device.scope.headline for device in worst_first
    ).items()
    parts = [f"{first} on {times} of {len(devices)} devices", *(f"{word} on {n}" for word, n in others)]
    return "; ".join(parts).capitalize()


def exit_code(devices: list[Column]) -> int:
    if any(device.unavailable for device in devices):
        return NOT_VERIFIED
    if any(device.profile and device.profile.holds is False for device in devices):
        return FINDINGS_MADE
    # A finding comes before a device that verified nothing.
    return min(filter(None, (device.scope.exit_code for device in devices)), default=NO_FINDINGS)


def sort_into_columns(sources: list[ResultsFile]) -> list[Column]:
    devices = []
    for namesakes in split(sources, lambda source: source.label):
        groups = []
        for run in split(namesakes, lambda source: pairs(source.options)):
            machines = split(run, lambda source: (source.backend, source.hardware, source.software))
            groups += [run] if _shards_of_one_run(run) else machines
        devices += [Column(_name(group, groups), group) for group in groups]
    taken: set[str] = set()
    for device in devices:
        while device.name in taken:
            device.name += "+"
        taken.add(device.name)
    return sorted(devices, key=lambda device: device.name)


def _shards_of_one_run(sources: list[ResultsFile]) -> bool:
    """A CI pool may hand the shards of a run to unlike machines."""
    alike = len({(source.backend, source.shards) for source in sources}) == 1
    return alike and len({source.shard for source in sources}) == len(sources)


def _name(group: list[ResultsFile], groups: list[list[ResultsFile]]) -> str:
    """The label, with whatever tells this column from the others that bear it."""
    own = group[0]
    others = [other[0] for other in groups if other is not group]
    if not others:
        return own.label
    marks = []
    if any(other.backend != own.backend for other in others):
        marks.append(own.backend)
    if any(other.hardware != own.hardware for other in others):
        marks.append(own.hardware)
    if twins := [other for other in others if (other.backend, other.hardware) == (own.backend, own.hardware)]:
        differing = {
            key: value
            for key, value in own.settings.items()
            if any(twin.settings.get(key) != value for twin in twins)
        }
        plain = "default options" if all(twin.options for twin in twins) else f"run {groups.index(group) + 1}"
        marks.append(one_line(pairs(differing, " "), 60) or plain)
    return f"{own.label} ({', '.join(filter(None, marks)) or 'no device'})"
