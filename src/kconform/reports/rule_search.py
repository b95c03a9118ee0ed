"""Searches for short rules that hold for failing cases and for no passing one."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from kconform.reports.conditions import Condition

MAX_CONDITIONS = 3
MAX_RULES = 6
_BEAM = 16


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    failing: int
    """The failing cases that it accounts for. Every condition holds for each of them."""
    passing: int
    """The passing cases that meet the conditions too."""


def explain(failing: int, passing: int, conditions: Sequence[Condition], *, leeway: float = 0) -> list[Rule]:
    """Rules that share out the failing cases. Only the last may hold for passing cases too.

    One rule for all is preferred to several exact ones if its share of passing cases is within `leeway`.
    """
    rules: list[Rule] = []
    while failing:
        loose = _shared(failing, passing, conditions)
        exact = _exact(failing, passing, conditions) if passing and len(rules) < MAX_RULES else None
        close = loose.passing.bit_count() <= leeway * failing.bit_count()
        if exact is None or (exact.failing != failing and close):
            return [*rules, loose]
        rules.append(exact)
        failing ^= exact.failing
    return rules


def _shared(failing: int, passing: int, conditions: Sequence[Condition]) -> Rule:
    """The most telling of the conditions that all the failing cases meet."""
    chosen: list[Condition] = []
    common = [condition for condition in conditions if condition.cases & failing == failing]
    while common and passing and len(chosen) <= MAX_CONDITIONS:
        left = [(condition.cases & passing).bit_count() for condition in common]
        if min(left) > 0.8 * passing.bit_count():
            break
        chosen.append(best := common[left.index(min(left))])
        passing &= best.cases
        common = [condition for condition in common if condition.axis != best.axis]
    return Rule(_in_order(chosen, conditions), failing, passing)


def _exact(failing: int, passing: int, conditions: Sequence[Condition]) -> Rule | None:
    """The rule with no passing case that covers the most failing ones, by a beam search."""
    # Of conditions that say the same of these cases, the first is the plainest.
    distinct: dict[int, Condition] = {}
    for condition in conditions:
        if condition.cases & failing:
            distinct.setdefault(condition.cases & (failing | passing), condition)
    total = failing.bit_count()
    rate = total / (total + passing.bit_count())
    best, most = None, total // 20
    beam = [Rule((), failing, passing)]
    for length in range(1, MAX_CONDITIONS + 1):
        longer: dict[int, tuple[float, Rule]] = {}
        for rule in beam:
            axes = {condition.axis for condition in rule.conditions}
            for condition in distinct.values():
                hit = rule.failing & condition.cases
                if (hits := hit.bit_count()) <= most or condition.axis in axes:
                    continue
                wrong = rule.passing & condition.cases
                if wrong == rule.passing or hit | wrong in longer:
                    continue
                candidate = Rule((*rule.conditions, condition), hit, wrong)
                if wrong:
                    gain = hits * math.log(hits / (hits + wrong.bit_count()) / rate)
                    longer[hit | wrong] = gain, candidate
                # Among so many rules, some fit a few cases by chance.
                elif (hits == total and length < MAX_CONDITIONS) or -hits * math.log(rate) >= 5 * length - 3:
                    best, most = candidate, hits
        beam = [rule for _, rule in heapq.nlargest(_BEAM, longer.values(), key=lambda scored: scored[0])]
    return best and best._replace(conditions=_in_order(best.conditions, conditions))


def _in_order(chosen: Sequence[Condition], conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    return tuple(sorted(chosen, key=conditions.index))
