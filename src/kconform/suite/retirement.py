"""The cases of standard entries that run only at the `full` level, since others cover all that they do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from kconform.contract.case import Case
from kconform.results.retired import mark
from kconform.suite.discovery import Suites, standard_root


def record_of(op: str) -> Path:
    """It holds the mark of each retired case. scripts/retire_cases.py writes it."""
    return standard_root() / "cases" / "retired" / f"{op}.txt"


@cache
def retired_marks(op: str) -> frozenset[str]:
    return frozenset(file.read_text().split() if (file := record_of(op)).exists() else ())


def with_retirement(suites: Suites, cases: Iterable[Case], level: str) -> list[Case]:
    """The cases that run at that level."""
    is_standard = cache(suites.is_standard)
    current = []
    for case in cases:
        if not (case.place and is_standard(case.place.file) and mark(case.id) in retired_marks(case.op)):
            current.append(case)
        elif level == "full":
            current.append(replace(case, level=level))
    return current
