"""One run of a known kernel on a case, and the rules under which it failed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from kconform.results.records import Outcome, failed_checks
from kconform.selfcheck.rules import RULES, SUITE

# A planted fault that only raises says nothing about the cases' numbers.
_NOT_A_CATCH = {"raised", "signature"}
_NEED_NO_TOLERANCE = {"intact", "bounds", "fallback"}


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    failing: frozenset[str] = frozenset()


def trial_of(result: Outcome, others: Iterable[str], check: str | None = None) -> Trial:
    """`others` are the other rules that its numbers broke, and `check` is the one that must catch it.

    Only the tolerance differs between the rules, so all are credited with the checks that need none.
    """
    checks = {each["check"] for each in failed_checks(result)}
    if check:
        return Trial(result, frozenset(RULES if check in checks else ()))
    first = result.get("repeat_check", "repeat") if result["check"] == "repeat" else result["check"]
    if first is None or first in _NOT_A_CATCH:
        return Trial(result, frozenset(others))
    return Trial(result, frozenset(RULES if first in _NEED_NO_TOLERANCE else {SUITE, *others}))
