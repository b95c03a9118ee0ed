"""The cases that a run would have held, had they not been retired to the `full` level."""

from __future__ import annotations

import hashlib
from functools import lru_cache

from kconform.results.records import Run

_DIGITS = 8


def mark(case_id: str) -> str:
    """Stands for an id, in a tenth of its length."""
    return hashlib.sha256(case_id.encode(errors="replace")).hexdigest()[:_DIGITS]


def is_retired(run: Run, case_id: str) -> bool:
    """Whether the case is of an op that the run selected, and has left the run's level."""
    marks = run.get("retired", {}).get(case_id.partition("-")[0], "")
    return mark(case_id) in _split(marks)


@lru_cache(256)
def _split(marks: str) -> frozenset[str]:
    return frozenset(marks[start : start + _DIGITS] for start in range(0, len(marks), _DIGITS))
