"""Sorts results files into devices, the columns of a report, and gives each its verdict."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kconform.errors import InputError, Place
from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS, NOT_VERIFIED
from kconform.reports.rows import mapping, pairs
from kconform.reports.statuses import KERNEL_FAULTS, Badge
from kconform.results.records import FINDINGS
from kconform.results.store import read_run
from kconform.text import clean, one_line

MAX_SHARDS = 100_000


class ResultsFile:
    """One results file, as its first line describes it."""

    def __init__(self, path: Path) -> None:
        run: dict[str, Any] = dict(read_run(path))
        self.path = path
        self.title = clean(Path(path.resolve().parent.name, path.name))
        self.backend = one_line(clean(run.get("backend") or run.get("label") or path.stem))
        self.label = one_line(clean(run.get("label") or self.backend))
        self.device = clean(run.get("device"))
        self.hardware = one_line(clean(run.get("device_name") or self.device))
        self.started = clean(run.get("started"))
        self.level = clean(run.get("level"))
        self.suite_hash = clean(run.get("suite_hash"))
        self.selection_hash = clean(run.get("selection_hash"))
        self.unavailable = clean(run.get("unavailable"))
        self.finished = 0
        """How many of its cases ran; the merge counts them."""
        try:
            self.planned = int(run.get("planned") or 0)
            self.versions = mapping(run.get("versions"))
            self.precision = mapping(run.get("precision"))
            self.emulation = _texts(run.get("emulation"))
            self.patches = _texts(run.get("patches"))
            self.rerun = shlex.join(
                _texts(run.get("rerun")) or ["kconform", "repro", "--backend", self.backend]
            )
            self.shard, self.shards = map(int, run.get("shard") or (1, 1))
            if not 1 <= self.shard <= self.shards <= MAX_SHARDS:
                raise ValueError(f"there is no shard {self.shard}/{self.shards}")
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f'the "run" line is malformed: {error}', Place(path, 1)) from None

    @property
    def software(self) -> str:
        return repr(
            (sorted(self.versions.items()), sorted(self.precision.items()), self.emulation, self.patches)
        )

    def rerun_command(self, case: str) -> str:
        return f"{self.rerun} {shlex.quote(case)}"


def _texts(value: Any) -> list[str]:
    return [clean(item) for item in ([value] if value and isinstance(value, str) else value or ())]


@dataclass(eq=False)
class Column:
    name: str
    sources: list[ResultsFile]
    counts: Counter[str] = field(default_factory=Counter)
    flags: Counter[str] = field(default_factory=Counter)

    @property
    def first(self) -> ResultsFile:
        return self.sources[0]

    @property
    def unavailable(self) -> str:
        return next((source.unavailable for source in self.sources if source.unavailable), "")

    @property
    def emulation(self) -> list[str]:
        return list(dict.fromkeys(note for source in self.sources for note in source.emulation))

    def cut_short(self) -> list[ResultsFile]:
        """Runs that did not finish, unless another run finished the same cases."""
        whole = {source.selection_hash for source in self.sources if source.finished >= source.planned}
        return [
            source
            for source in self.sources
            if source.finished < source.planned
            and not source.unavailable
            and source.selection_hash not in whole - {""}
        ]

    def missing_shards(self) -> list[str]:
        present = defaultdict(set)
        for source in self.sources:
            present[source.shards].add(source.shard)
        return [f"{i}/{n}" for n, seen in sorted(present.items()) for i in range(1, n + 1) if i not in seen]

    @property
    def incomplete(self) -> bool:
        return not self.unavailable and bool(
            self.counts["not_run"] or self.cut_short() or self.missing_shards()
        )

    @property
    def verdict(self) -> Badge:
        if any(self.counts[status] for status in KERNEL_FAULTS):
            return Badge("Does not conform", "✕", "bad")
        if self.unavailable:
            return Badge("Could not start", "?", "gap")
        if self.incomplete:
            return Badge("Incomplete", "?", "gap")
        if self.counts["error"]:
            return Badge("Harness errors", "!", "warn")
        if self.counts["xpassed"]:
            return Badge("Stale known failures", "!", "warn")
        if self.counts["xfailed"]:
            return Badge("Known failures only", "▲", "known")
        if not self.counts["passed"]:
            return Badge("Nothing verified", "\N{EN DASH}", "none")
        return Badge("Conforms", "✓", "good")


def headline(devices: list[Column]) -> str:
    if len(devices) == 1:
        return f"{devices[0].name}: {devices[0].verdict.word.lower()}"
    tones = Counter(device.verdict.tone for device in devices)
    text = f"{tones['good']} of {len(devices)} devices conform{'s' if tones['good'] == 1 else ''}"
    known = tones["known"]
    return f"{text}; {known} {'has' if known == 1 else 'have'} only known failures" if known else text


def exit_code(devices: list[Column]) -> int:
    if any(device.unavailable for device in devices):
        return NOT_VERIFIED
    if any(device.incomplete or FINDINGS & set(device.counts) for device in devices):
        return FINDINGS_MADE
    verified = all(device.counts["passed"] or device.counts["xfailed"] for device in devices)
    return NO_FINDINGS if verified else NOT_VERIFIED


def sort_into_columns(sources: list[ResultsFile]) -> list[Column]:
    devices = []
    for namesakes in _split(sources, lambda source: source.label):
        label = namesakes[0].label
        if _shards_of_one_run(namesakes):
            groups = [namesakes]
        else:
            groups = _split(namesakes, lambda source: (source.backend, source.hardware, source.software))
        devices += [Column(_name(label, group, groups), group) for group in groups]
    taken: set[str] = set()
    for device in devices:
        while device.name in taken:
            device.name += "+"
        taken.add(device.name)
    return sorted(devices, key=lambda device: device.name)


def _split(sources: Iterable[ResultsFile], key: Callable[[ResultsFile], object]) -> list[list[ResultsFile]]:
    groups = defaultdict(list)
    for source in sources:
        groups[key(source)].append(source)
    return list(groups.values())


def _shards_of_one_run(sources: list[ResultsFile]) -> bool:
    """A CI pool may hand the shards of a run to unlike machines."""
    alike = len({(source.backend, source.shards) for source in sources}) == 1
    return alike and len({source.shard for source in sources}) == len(sources)


def _name(label: str, group: list[ResultsFile], groups: list[list[ResultsFile]]) -> str:
    """The label, with whatever tells this column from the others that bear it."""
    own = group[0]
    others = [other[0] for other in groups if other is not group]
    if not others:
        return label
    marks = []
    if any(other.backend != own.backend for other in others):
        marks.append(own.backend)
    if any(other.hardware != own.hardware for other in others):
        marks.append(own.hardware)
    if twins := [other for other in others if (other.backend, other.hardware) == (own.backend, own.hardware)]:
        differing = {
            key: value
            for key, value in (own.versions | own.precision).items()
            if any((twin.versions | twin.precision).get(key) != value for twin in twins)
        }
        marks.append(one_line(pairs(differing, " "), 60) or f"run {groups.index(group) + 1}")
    return f"{label} ({', '.join(filter(None, marks)) or 'no device'})"
