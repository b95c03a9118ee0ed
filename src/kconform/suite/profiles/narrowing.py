"""Some of a profile's cases, by the options that select cases."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from kconform.flags import LEVELS
from kconform.suite.discovery import Suites, is_suite
from kconform.suite.selection import Selection, ops_meant

if TYPE_CHECKING:
    from kconform.contract.case import Case


def cases_among(cases: Sequence[Case], suites: Suites, selection: Selection) -> list[Case]:
    """A selection only narrows a profile's cases: it adds none."""
    ops, levels = ops_meant(suites, selection.ops), LEVELS[: LEVELS.index(selection.level) + 1]
    paths = [path.resolve() for path in selection.paths if not is_suite(path)]
    files = {case.place.file for case in cases if case.place}
    files = {file for file in files if not paths or any(map(file.resolve().is_relative_to, paths))}
    return [
        case
        for case in cases
        if case.level in levels
        and (case.place and case.place.file in files)
        and (not ops or case.op in ops)
        and (not selection.tags or set(case.tags) & set(selection.tags))
        and (not selection.ids or any(fnmatchcase(case.id, pattern) for pattern in selection.ids))
    ]
