"""Settling assumptions, by comparing the cases that rest on one with the most similar that do not."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Literal, TypedDict

from kconform.contract.case import Case
from kconform.doctor.survey import Survey
from kconform.doctor.variety import in_turns, nearest, varied
from kconform.results.records import Result
from kconform.text import count, listed

Standing = Literal["in doubt", "unsettled", "confirmed", "not met"]

_FAULTS = ("failed", "crashed", "timeout")
# For one assumption: the cases to run, the passes or failures that are enough, and the controls of a failure.
_MOST_CASES, _ENOUGH_PASSES, _ENOUGH_FAILURES, _CONTROLS = 24, 12, 4, 2
_TROUBLES_OF_AN_OP = 2
_UNTELLING = {"passed": "passed weakly", "xfailed": "failed as known", "not_run": "not run in the time"}


class Assumption(TypedDict, total=False):
    standing: Standing
    text: str
    op: str
    stated_at: list[str]
    reason: str
    passed: list[str]
    """The ids of the cases that rest on it, passed, and could have failed."""
    failed: list[str]
    controls: list[str]
    """The cases most like those that failed, among those that do not rest on it."""


class Experiments:
    def __init__(self, survey: Survey, judge: Callable[[Case], Result]) -> None:
        self._survey, self._judge = survey, judge
        self.results: dict[str, Result] = {}
        self._chosen: dict[tuple[str, str], list[Case]] = {}

    def run(self, seconds: float) -> None:
        series = [self._series(op, text) for op, text in self._survey.places]
        series += map(self._troubles, self._survey.sightings)
        deadline = None
        for case in in_turns(series):
            if deadline and time.monotonic() > deadline:
                return
            if case.id not in self.results:
                self.results[case.id] = self._judge(case)
            # From here, since the first case also starts the worker.
            deadline = deadline or time.monotonic() + seconds

    def settled(self) -> Iterator[Assumption]:
        for op, text in self._survey.places:
            resting = self._resting(op, text)
            passed, failed = list(filter(self._is_telling, resting)), list(filter(self._has_failed, resting))
            controls = {each.id for case in failed for each in self._controls(case, text)}
            standing, reason = self._standing(op, text, passed, failed)
            yield {
                "standing": standing,
                "text": text,
                "op": op,
                "stated_at": [f"{file}:{line}" for file, line in sorted(self._survey.places[op, text])],
                "reason": reason,
                "passed": [case.id for case in passed],
                "failed": [case.id for case in failed],
                "controls": sorted(controls & self.results.keys()),
            }

    def _series(self, op: str, text: str) -> Iterator[Case]:
        """The cases to run. Each has its result by the time that the next is asked for."""
        resting = [each for each in self._survey.sightings[op] if text in each.assumptions]
        troubled = islice(varied(each.case for each in resting if each.went_wrong), _ENOUGH_FAILURES)
        sound = [each for each in resting if not each.went_wrong]
        quick, slow = (
            varied(each.case for each in sound if each.is_slow == is_slow) for is_slow in (False, True)
        )
        passes = failures = 0
        for case in islice(chain(troubled, quick, slow), _MOST_CASES):
            yield case
            passes += self._is_telling(case)
            if self._has_failed(case) and failures < _ENOUGH_FAILURES:
                failures += 1
                yield from self._controls(case, text)
            if passes == _ENOUGH_PASSES:
                return

    def _troubles(self, op: str) -> Iterator[Case]:
        """Calls that went wrong in the survey belong in the file, whatever they rest on."""
        troubled = (each.case for each in self._survey.sightings[op] if each.went_wrong)
        return islice(varied(troubled), _TROUBLES_OF_AN_OP)

    def _standing(self, op: str, text: str, passed: list[Case], failed: list[Case]) -> tuple[Standing, str]:
        if self._is_in_doubt(op, text):
            share = f"{len(failed)} of {count(len(failed) + len(passed), 'case')}"
            return "in doubt", f"{share} that rest on it failed, and the most similar cases without it passed"
        suspects = [
            other for each, other in self._survey.places if each == op and self._is_in_doubt(op, other)
        ]
        explained = {case.id for other in suspects for case in self._resting(op, other)}
        if unexplained := [case for case in failed if case.id not in explained]:
            compared = [self._controls_passed(case, text) for case in unexplained]
            why = (
                "so did similar cases without it"
                if False in compared
                else "no case without it could be compared"
            )
            return "unsettled", f"{count(len(unexplained), 'case')} failed, but {why}"
        if passed:
            dtypes = listed(sorted({case.dtype for case in passed}))
            return "confirmed", f"{count(len(passed), 'case')} passed, in {dtypes}"
        if failed:
            return "unsettled", "the cases that failed also rest on an assumption that is in doubt"
        statuses = Counter(self._status(case) for case in self._resting(op, text))
        seen = (f"{number} {_UNTELLING.get(status, status)}" for status, number in statuses.items())
        return "unsettled", f"no case that rests on it could tell: {', '.join(seen)}"

    def _is_in_doubt(self, op: str, text: str) -> bool:
        """A fault of the kernel's own also fails the controls, or most of them."""
        failed = filter(self._has_failed, self._resting(op, text))
        compared = Counter(self._controls_passed(case, text) for case in failed)
        return compared[True] > compared[False]

    def _controls_passed(self, case: Case, text: str) -> bool | None:
        """None if they say nothing."""
        controls = self._controls(case, text)
        if any(map(self._has_failed, controls)):
            return False
        return any(map(self._is_telling, controls)) or None

    def _controls(self, case: Case, text: str) -> list[Case]:
        """They share the case's other assumptions, so that one false assumption does not taint the rest."""
        if (case.id, text) not in self._chosen:
            sightings, resting = self._survey.sightings[case.op], self._resting(case.op, text)
            own = next(each.assumptions for each in sightings if each.case is case)
            # Those that always come with this one cannot be told from it.
            shared = {other for other in own if self._resting(case.op, other) != resting}
            alike = (each.case for each in sightings if each.assumptions == shared)
            self._chosen[case.id, text] = nearest(case, alike, _CONTROLS)
        return self._chosen[case.id, text]

    def _resting(self, op: str, text: str) -> list[Case]:
        return [each.case for each in self._survey.sightings[op] if text in each.assumptions]

    def _status(self, case: Case) -> str:
        return self.results[case.id]["status"] if case.id in self.results else "not_run"

    def _has_failed(self, case: Case) -> bool:
        return self._status(case) in _FAULTS

    def _is_telling(self, case: Case) -> bool:
        """Whether it passed, and a wrong result would not have."""
        if self._status(case) not in ("passed", "xpassed"):
            return False
        result = self.results[case.id]
        # What an op's own judge has passed comes with no figures.
        shapes = [each["shape"] for each in result.get("outputs", ())] or [list(case.shapes.values())]
        has_elements = any(map(math.prod, shapes))
        return has_elements and not any(key in result for key in ("weak", "lenient", "backward_declined"))
