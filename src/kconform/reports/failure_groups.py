"""Sorts findings into groups that look like one bug each."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from kconform.reports.checks_made import skipped_option
from kconform.reports.conditions import as_set, conditions, members
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.rule_search import Rule, explain
from kconform.reports.statuses import KERNEL_FAULTS, PASSING, SEVERITY, UNTRIED
from kconform.text import count, listed, one_line

_MOST_EXCEPTIONS = 6
_LEEWAY = 0.1
_CHECK_TITLES = {
    "raised": "raises an exception",
    "signature": "returns the wrong shape, dtype or device",
    "values": "gives wrong values",
    "gradients": "gives wrong gradients",
    "intact": "changes its inputs",
    "bounds": "writes out of bounds",
    "repeat": "fails on a second call",
    "fallback": "falls back to torch or to the host",
}
_STATUS_TITLES = {
    "crashed": "crashes",
    "timeout": "does not return",
    "error": "could not be judged",
    "xpassed": "passes where a known failure is listed",
}


@dataclass
class FailureGroup:
    rows: list[Row]
    shared: str
    """A sentence on what the cases have in common; empty if there is nothing to say."""
    example: Row
    """The smallest case."""
    rule: str = ""
    """The conditions that `shared` names."""
    distinction: str = ""
    """What tells it from the device's other groups with the same symptom."""

    @property
    def symptom(self) -> str:
        row = self.example
        otherwise = f"fails the check {row.check}" if row.check else "fails"
        return f"{row.op} {_STATUS_TITLES.get(row.status) or _CHECK_TITLES.get(row.check, otherwise)}"

    @property
    def title(self) -> str:
        return f"{self.symptom} ({self.distinction})" if self.distinction else self.symptom

    @property
    def known(self) -> bool:
        return self.example.status == "xfailed"

    @property
    def functions(self) -> list[str]:
        return sorted({row.function for row in self.rows} - {""})


def by_kernel(merged: MergedRuns) -> Iterator[list[Row]]:
    """The rows of each op on each device."""
    for _, rows in groupby(merged.rows, lambda row: (row.device, row.op)):
        yield list(rows)


def find_groups(merged: MergedRuns) -> list[FailureGroup]:
    """The kernels' faults first and known failures last, each kind by size."""
    groups: list[FailureGroup] = []
    for rows in by_kernel(merged):
        rows = [row for row in rows if row.status not in UNTRIED]
        if not (kinds := kinds_of_finding(rows)):
            continue
        possible, start = conditions(rows, merged.cases), len(groups)
        for kind in kinds:
            failing = sum(1 << position for position in kind)
            passing, noun = contrast(rows, rows[kind[0]])
            if rows[kind[0]].status == "xpassed":
                groups.append(_group(merged, members(failing, rows), ""))
                continue
            for rule in explain(failing, passing, possible, leeway=_LEEWAY):
                sentence = _sentence(rule, passing, noun, rest=rule.failing != failing)
                groups.append(_group(merged, members(rule.failing, rows), sentence))
                phrases = listed([condition.phrase for condition in rule.conditions])
                groups[-1].rule = phrases if phrases in sentence else ""
        _tell_apart(groups[start:])

    def rank(group: FailureGroup) -> tuple[int, int]:
        status = group.example.status
        return 0 if status in KERNEL_FAULTS else SEVERITY[status], -len(group.rows)

    return sorted(groups, key=rank)


def _tell_apart(groups: list[FailureGroup]) -> None:
    """Gives namesakes the first mark that each has to itself."""

    def marks(group: FailureGroup) -> list[str]:
        row = group.example
        exception = gist(row.message) if row.check == "raised" or row.status == "error" else ""
        cause = one_line(row.reason or exception.rpartition(" raised ")[2], 60)
        rest = "" if group.rule else "other cases"
        first, second = (cause, group.rule) if exception else (group.rule, cause)
        return [first, second, f"{cause}; {group.rule or rest}".strip("; "), f"such as {row.case}"]

    namesakes = defaultdict(list)
    for group in groups:
        namesakes[group.symptom].append(group)
    for alike in namesakes.values():
        if len(alike) > 1:
            users = Counter(mark for group in alike for mark in set(marks(group)))
            for group in alike:
                group.distinction = next(mark for mark in marks(group) if mark and users[mark] == 1)


def kinds_of_finding(rows: Sequence[Row]) -> list[list[int]]:
    """Positions of findings that are alike in status, check, known reason and exception."""
    alike: defaultdict[tuple[str, ...], defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, row in enumerate(rows):
        if row.status != "passed":
            exception = gist(row.message) if row.check == "raised" or row.status == "error" else ""
            alike[row.status, row.check, row.reason][exception].append(position)
    kinds: list[list[int]] = []
    for by_exception in alike.values():
        lists = list(by_exception.values())
        kinds += lists if len(lists) <= _MOST_EXCEPTIONS else [[item for part in lists for item in part]]
    return kinds


def gist(message: str) -> str:
    """The start of a message, less the numbers that vary from case to case."""
    return one_line(re.sub(r"0x[0-9a-f]+|\d+(, \d+)*", "#", message.partition("\n")[0]), 80)


def contrast(rows: Sequence[Row], failure: Row) -> tuple[int, str]:
    """The cases to contrast a failure with. One that did not make the failed check says nothing of it."""
    passing = as_set(row.status in PASSING for row in rows)
    if failure.check == "gradients" and failure.has_gradients:
        backward = passing & as_set(row.has_gradients for row in rows)
        if backward != passing:
            return backward, "passing backward case"
    checked = passing & as_set(not skipped_option(row, failure.check) for row in rows)
    return (checked, "passing case" if checked == passing else "passing case with this check")


def _sentence(rule: Rule, passing: int, noun: str, *, rest: bool) -> str:
    size = rule.failing.bit_count()
    if not passing:
        return f"This op has no {noun} on this device."
    others = rule.passing.bit_count()
    if not rule.conditions or others > max(4 * size, passing.bit_count() / 4):
        whose = "these remaining cases" if rest else "them"
        return (
            f"No simple rule sets {whose} apart from {count(passing.bit_count(), noun)}." if size > 1 else ""
        )
    subject = {1: "It has", 2: "Both have"}.get(size, f"All {size:,} have")
    verdict = f"so {'does' if others == 1 else 'do'} {count(others, noun)}" if others else f"no {noun} does"
    return f"{subject} {listed([condition.phrase for condition in rule.conditions])}; {verdict}."


def _group(merged: MergedRuns, rows: list[Row], shared: str) -> FailureGroup:
    def size(row: Row) -> float:
        return math.prod(
            size or 1 for size in merged.cases[row.case].shapes.values() if isinstance(size, int)
        )

    return FailureGroup(rows, shared, min(rows, key=size))
