"""What a bug report says of the other devices, and whom it is for."""

from __future__ import annotations

from collections import Counter, defaultdict

from kconform.backend import REDUCED_MODES
from kconform.reports.checks_made import skipped_backward, skipped_option
from kconform.reports.failure_groups import FailureGroup
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.statuses import FAILING, PASSING, UNTRIED
from kconform.text import listed

_PASS, _SAME = "pass", "fail in the same way"
_DEATHS = {"crashed": "crash", "timeout": "time out"}
_WIDER_LIMITS = {"lenient", *REDUCED_MODES}


class Triage:
    def __init__(self, merged: MergedRuns) -> None:
        self._devices = merged.devices
        self._judged: defaultdict[str, list[Row]] = defaultdict(list)
        for row in merged.rows if len(merged.devices) > 1 else ():
            if row.status not in UNTRIED and row.status != "error":
                self._judged[row.case].append(row)

    def elsewhere(self, group: FailureGroup) -> str:
        outcomes = self._outcomes(group)
        sentences: list[str] = []
        for phrase in sorted(outcomes, key=lambda phrase: (phrase != _PASS, phrase != _SAME, phrase)):
            shares = [self._share(group, *item) for item in sorted(outcomes[phrase].items())]
            subject = "They" if sentences else "The same cases"
            sentences.append(f"{subject} {phrase} on {listed(shares, limit=len(shares))}.")
        return " ".join(sentences) or "No other device judged these cases."

    def addressee(self, group: FailureGroup) -> str:
        row = group.example
        backend = self._devices[row.device].first.backend
        if row.status == "error":
            return "The suite's maintainers: the fault is the harness's or the case's, not the kernel's."
        if row.status == "xpassed":
            return f"Whoever keeps {backend}.expect.yaml: the entry no longer holds."
        owner = (
            f"The maintainers of {listed(group.functions, limit=3) or f'the {row.op} kernel of {backend}'}"
        )
        outcomes = self._outcomes(group)
        backends = {backend, *(self._devices[device].first.backend for device in outcomes.get(_SAME, ()))}
        passed = any(phrase.startswith(_PASS) for phrase in outcomes)
        if not passed and len(backends) > 2 and row.status in FAILING:
            return f"{owner}; but as no device passes these, have the case and its reference checked first."
        return f"{owner}."

    def _outcomes(self, group: FailureGroup) -> dict[str, Counter[int]]:
        """For each thing that the cases do elsewhere, how many do so on each device."""
        outcomes: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for row in group.rows:
            for other in self._judged[row.case]:
                if other is not row:
                    outcomes[self._phrase(other, row)][other.device] += 1
        return outcomes

    def _phrase(self, other: Row, failure: Row) -> str:
        if other.status not in PASSING:
            if failure.status not in (*PASSING, "error") and _fails_alike(other, failure):
                return _SAME
            if other.check:
                return f"fail{' another check' * bool(failure.check)} ({other.check})"
            return _DEATHS.get(other.status, "crash or time out")
        if skipped_backward(other, failure):
            return "ran no backward"
        if skipped_option(other, failure.check):
            return f"were not checked for {failure.check}"
        if _WIDER_LIMITS.intersection(other.flags.split()).difference(failure.flags.split()):
            return f"{_PASS} with wider limits"
        theirs, ours = (self._devices[each.device] for each in (other, failure))
        if theirs.replaced_references.get(other.op) != ours.replaced_references.get(other.op):
            return f"{_PASS} against another reference"
        if theirs.first.options.get("seed") != ours.first.options.get("seed"):
            return f"{_PASS} with another seed"
        return _PASS

    def _share(self, group: FailureGroup, device: int, cases: int) -> str:
        name = self._devices[device].name
        return name if cases == len(group.rows) else f"{name} ({cases:,} of {len(group.rows):,})"


def _fails_alike(other: Row, failure: Row) -> bool:
    if failure.check:
        return failure.check in (other.check, *(check for check, _ in other.also_failed))
    # A known failure does not say whether it crashed or timed out.
    return not other.check and (other.status == failure.status or "xfailed" in (other.status, failure.status))
