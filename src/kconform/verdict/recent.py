"""The problems of the last few cases, kept in memory for the cases that differ only in layout."""

from __future__ import annotations

from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.problem import Problem

# Elements in all. The newest problem is kept whatever its size.
_ROOM = 1 << 21
_MOST_PROBLEMS = 32


class RecentProblems:
    def __init__(self, cache: ReferenceCache | None = None) -> None:
        self._cache = cache
        self._problems: dict[str, Problem] = {}

    def get(self, op: Op, case: Case) -> Problem:
        key = case.problem_key
        problem = self._problems.pop(key, None) or Problem(op, case, self._cache)
        held = problem.footprint + sum(each.footprint for each in self._problems.values())
        while self._problems and (held > _ROOM or len(self._problems) >= _MOST_PROBLEMS):
            held -= self._problems.pop(next(iter(self._problems))).footprint
        self._problems[key] = problem
        return problem

    def bytes_held(self) -> int:
        return sum(problem.bytes_held() for problem in self._problems.values())
