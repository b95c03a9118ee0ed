"""A run's findings and how far it looked. The terminal, the page and the summary all use these words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from kconform.exit_codes import FINDINGS_MADE, NO_FINDINGS, NOT_VERIFIED
from kconform.results.records import FINDINGS, STATUSES, Outcome, Result, Run
from kconform.text import count, listed

# The kernel took these cases, so they say something about it.
_JUDGED = frozenset({"passed", "failed", "crashed", "timeout", "xfailed", "xpassed"})
_EXCUSED = frozenset({"unsupported", "xfailed"})


def is_finding(result: Result, require_all: bool = False) -> bool:
    if result["status"] in FINDINGS:
        return True
    return require_all and (result["status"] in _EXCUSED or bool(result.get("forward_only")))


def finding_lines(result: Result) -> list[str]:
    heading = f"{result['status']} ({result['check']})" if result["check"] else result["status"]
    lines = [f"{heading}: {result['message'] or 'the backward was not checked'}"]
    lines += [f"also failed ({each['check']}): {each['message']}" for each in result.get("also_failed", ())]
    if printed := result.get("output", "").strip():
        lines += ["The worker printed:", *(f"  {line}" for line in printed.splitlines()[-12:])]
    return lines


def worst_ratio(result: Outcome) -> float | None:
    """The largest error over its limit. None if nothing was compared."""
    return max((float(each["ratio"]) for each in result.get("outputs", ())), default=None)


def proves_little(result: Outcome) -> bool:
    """Whether an empty or all-zero result would have passed too."""
    outputs = result.get("outputs")
    return bool(result.get("weak") or (outputs and all(0 in (each.get("shape") or ()) for each in outputs)))


@dataclass
class Scope:
    """The tally of one backend on one device."""

    require_all: bool = False
    replaced_references: list[str] = field(default_factory=list)
    unavailable: bool = False
    results_missing: bool = False
    """Whether the results files fall short of the run, or do not fit together."""
    statuses: Counter[str] = field(default_factory=Counter)
    findings: int = 0
    ops: set[str] = field(default_factory=set)
    judged_ops: set[str] = field(default_factory=set)
    forward_only: int = 0
    weak_passes: int = 0
    warned: int = 0
    reduced: Counter[str] = field(default_factory=Counter)
    inapplicable: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Passes that were not held to a promise, by promise and reason."""
    triples: tuple[int, ...] | None = None
    """Those that a search covered, and all."""

    @classmethod
    def of(cls, run: Run, results: Iterable[Result] = ()) -> Scope:
        scope = cls(
            bool(run.get("require_all")), sorted(run.get("replaced_references", ())), "unavailable" in run
        )
        for result in results:
            scope.add(result)
        return scope

    def add(self, result: Result) -> None:
        self.statuses[result["status"]] += 1
        self.findings += is_finding(result, self.require_all)
        self.ops.add(result["op"])
        self.warned += bool(result.get("warnings"))
        if result["status"] in _JUDGED:
            self.judged_ops.add(result["op"])
            self.forward_only += bool(result.get("forward_only"))
            self.reduced.update(result.get("reduced", ()))
            self.inapplicable.update(result.get("promise_notes", {}).items())
            self.weak_passes += result["status"] == "passed" and proves_little(result)

    @property
    def judged(self) -> int:
        return sum(self.statuses[status] for status in _JUDGED)

    @property
    def exit_code(self) -> int:
        if self.unavailable:
            return NOT_VERIFIED
        if self.findings or self.results_missing:
            return FINDINGS_MADE
        return NO_FINDINGS if self.statuses["passed"] or self.statuses["xfailed"] else NOT_VERIFIED

    @property
    def is_clean(self) -> bool:
        """No findings, and a pass that proves something."""
        return not self.exit_code and self.statuses["passed"] > self.weak_passes

    @property
    def headline(self) -> str:
        if findings := self.findings - self.statuses["not_run"]:
            return count(findings, "finding")
        if self.unavailable:
            return "could not start"
        if self.findings or self.results_missing:
            return "incomplete"
        if self.exit_code == NOT_VERIFIED:
            return "nothing verified"
        if self.is_clean:
            return "no findings"
        return "no findings, but " + ("only weak passes" if self.weak_passes else "no case passed")

    @property
    def sentences(self) -> list[str]:
        """What must be said with the headline."""
        judged, cases = self.judged, self.statuses.total()
        tally = ", ".join(f"{self.statuses[each]:,} {each}" for each in STATUSES if self.statuses[each])
        ops = f"{len(self.judged_ops)} of {count(len(self.ops), 'op')}"
        said = [f"Judged {judged:,} of {count(cases, 'case')}, in {ops}: {tally or 'no results'}."]
        if self.triples:
            said.append(
                "A search drew these cases. They cover {:,} of {:,} triples of features.".format(
                    *self.triples
                )
            )
        if self.results_missing:
            said.append("The results do not add up to a whole run.")
        if self.forward_only:
            said.append(f"The backward was not checked in {count(self.forward_only, 'case')}.")
        for mode, cases in sorted(self.reduced.items()):
            said.append(f"The limits allow for the reduced mode {mode} in {count(cases, 'case')}.")
        for (promise, reason), cases in sorted(self.inapplicable.items()):
            said.append(f"The promise {promise} does not apply to {count(cases, 'case')}: {reason}.")
        if self.weak_passes:
            said.append(f"Weak passes, whose result is empty or could be all zeros: {self.weak_passes:,}.")
        if self.warned:
            said.append(f"Warnings were recorded in {count(self.warned, 'case')}.")
        if self.replaced_references:
            said.append(f"A private suite replaced the reference of {listed(self.replaced_references)}.")
        if self.require_all:
            said.append("With --require-all, unsupported, xfailed and forward-only cases are findings.")
        return said
