"""Deciding when a backend dies so surely that its other cases are not worth the wait.

Neighbouring cases are alike, so a string of deaths proves little. Before an op is given up, scouts are
sent: cases from all over what is left of it. If one of them survives, the run goes on.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from kconform.contract.case import Case
from kconform.results.records import Result

_SURVIVALS = ("passed", "failed", "xfailed", "xpassed")
# Deaths in a row that call for scouts, and then the scouts' deaths that settle it.
_ENOUGH_DEATHS = 6
# Hangs are dear, so fewer will do once they have taken this long.
_ENOUGH_HANGS = 2
_ENOUGH_SECONDS = 10.0
_MOST_SCOUTS = 40


class CircuitBreaker:
    def __init__(self, cases: Sequence[Case], timeout: float, scout: Callable[[Case], Result]) -> None:
        self._cases = cases
        self._scout = scout
        hangs = max(_ENOUGH_HANGS, _ENOUGH_SECONDS / timeout)
        self._weights = {"crashed": 1.0, "timeout": max(1.0, _ENOUGH_DEATHS / hangs)}
        self._in_a_row = 0.0
        self._dead: deque[Case] = deque(maxlen=_ENOUGH_DEATHS)
        self._patience = _ENOUGH_DEATHS
        self._alive = False
        self.reasons: dict[str, str] = {}
        """For each op that has been given up, why."""

    def note(self, case: Case, result: Result) -> None:
        if result["status"] in _SURVIVALS:
            self._in_a_row = 0
            self._alive = True
        elif result["status"] in self._weights:
            self._dead.append(case)
            self._in_a_row += self._weights[result["status"]]
            if self._in_a_row >= self._patience:
                self._consider(case, result)

    def _consider(self, case: Case, death: Result) -> None:
        later = self._cases[self._cases.index(case) + 1 :]
        by_op: dict[str, list[Case]] = {}
        for each in later:
            by_op.setdefault(each.op, []).append(each)
        stopped = f"stopped early, because {death['backend']} dies on every"
        # With few cases left, it is as quick to run them as to scout.
        few = _ENOUGH_DEATHS / self._weights[death["status"]]
        if not self._alive and len(later) > few:
            scouts = list(islice(_spread(later, self._dead), _ENOUGH_DEATHS))
            scouts += [cases[len(cases) // 2] for cases in by_op.values()]
            scouts += islice(_spread(later, self._dead), _ENOUGH_DEATHS, None)
            # A crash is quick, so after crashes every op gets its chance.
            if self._all_die(scouts, _ENOUGH_DEATHS + len(by_op) * (death["status"] == "crashed")):
                self.reasons = dict.fromkeys(by_op, f"{stopped} case that was tried: {death['message']}")
                return
        same_op = by_op.get(case.op, [])
        if len(same_op) > few and self._all_die(_spread(same_op, self._dead), _ENOUGH_DEATHS):
            self.reasons[case.op] = f"{stopped} {case.op} case that was tried: {death['message']}"
        elif len(same_op) > few:
            self._patience *= 2
        self._in_a_row = 0

    def _all_die(self, scouts: Iterable[Case], enough: float) -> bool:
        lost = 0.0
        for case in scouts:
            status = self._scout(case)["status"]
            if status in _SURVIVALS:
                self._alive = True
                return False
            if (lost := lost + self._weights.get(status, 0)) >= enough:
                return True
        return lost >= _ENOUGH_DEATHS


def _spread(cases: Sequence[Case], dead: Iterable[Case]) -> Iterator[Case]:
    """Cases from all over the list, each as unlike as can be to those that have died before it."""
    # The golden ratio falls in step with no axis of a grid.
    places = dict.fromkeys(int(step * 0.6180339887 % 1 * len(cases)) for step in range(_MOST_SCOUTS))
    candidates = [cases[-1 - place] for place in places]
    seen = {trait for case in dead for trait in _traits(case)}
    while candidates:
        scout = max(candidates, key=lambda case: len(_traits(case) - seen))
        candidates.remove(scout)
        seen |= _traits(scout)
        yield scout


def _traits(case: Case) -> set[object]:
    return {case.op, case.dtype, case.values, case.backward, *case.shapes.items(), *case.params.items()}
