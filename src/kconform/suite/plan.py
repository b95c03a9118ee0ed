"""Loading case files, and selecting the cases of a run from them."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from kconform.contract.case import Case
from kconform.errors import InputError, unknown
from kconform.flags import LEVELS
from kconform.suite.discovery import Suites, failure_in
from kconform.suite.entry import Entry, read_entries
from kconform.suite.expansion import MAX_CASES, expand, least_cases, too_many_cases, try_largest
from kconform.suite.retirement import with_retirement
from kconform.suite.selection import Selection, ops_meant
from kconform.suite.stored_expansions import StoredExpansions

_MANY_CASES = 1000
QUIET_SECONDS = 10.0


def load_cases(suites: Suites, selection: Selection, cache: bool = True) -> list[Case]:
    """The selected cases, in file order. Raises InputError for a bad file or an empty selection."""
    entries = [entry for file in files_to_read(suites, selection) for entry in read_entries(file, suites)]
    cases = expand_entries(suites, _select_entries(suites, entries, selection), cache)
    # A retired case that is asked for by its id, or by a glob, still runs.
    cases = with_retirement(suites, cases, LEVELS[-1] if selection.ids else selection.level)
    if not selection.ids:
        return cases
    wanted: set[str] = set()
    known = {case.id for case in cases}
    for pattern in selection.ids:
        matches = {pattern} if pattern in known else {name for name in known if fnmatchcase(name, pattern)}
        if not matches:
            parts = set(pattern.split("-"))
            near = sorted(known, key=lambda name: (len(parts ^ set(name.split("-"))), name))
            hint = f"; the nearest is {near[0]}" if near else ""
            raise InputError(f"no case at level {selection.level} has the id {pattern!r}{hint}")
        wanted |= matches
    return [case for case in cases if case.id in wanted]


def files_to_read(suites: Suites, selection: Selection) -> list[Path]:
    """Reading every standard file takes seconds. One that never names a selected op has no cases of it."""
    names = [name.encode() for name in ops_meant(suites, selection.ops) if not selection.tags]
    return [
        file
        for file in selection.files(suites)
        if not names or not suites.is_standard(file) or any(map(file.read_bytes().__contains__, names))
    ]


def _select_entries(suites: Suites, entries: list[Entry], selection: Selection) -> list[Entry]:
    meant = ops_meant(suites, selection.ops)
    tags = sorted({tag for entry in entries for tag in entry.tags})
    for name in selection.tags:
        if name not in tags:
            raise InputError(unknown("tag", name, tags))
    matching = [
        entry
        for entry in entries
        if (not meant or entry.op.name in meant)
        and (not selection.tags or set(entry.tags) & set(selection.tags))
    ]
    if not matching:
        raise InputError(
            f"no case in the selected files matches {', '.join([*selection.ops, *selection.tags])}"
        )
    levels = LEVELS[: LEVELS.index(selection.level) + 1]
    if not (selected := [entry for entry in matching if entry.level in levels]):
        lowest = min((entry.level for entry in matching), key=LEVELS.index)
        raise InputError(
            f"no case matches at level {selection.level}: the selected ones need --level {lowest}"
        )
    # An id starts with its op, so looking one up need not expand the other ops' entries.
    ops = {pattern.partition("-")[0] for pattern in selection.ids}
    if ops and ops <= {entry.op.name for entry in selected}:
        return [entry for entry in selected if entry.op.name in ops]
    return selected


def expand_entries(suites: Suites, entries: Iterable[Entry], cache: bool = False) -> list[Case]:
    entries = list(entries)
    stored = StoredExpansions(entries if cache else ())
    expanded = dict(stored.found)
    total = 0
    for entry in entries:
        with _blaming_the_op(suites, entry):
            total += (count := len(expanded.get(entry, ())) or least_cases(entry))
            if total > MAX_CASES:
                raise too_many_cases(entry)
            if count > _MANY_CASES and entry not in expanded:
                try_largest(entry)
    cases: dict[str, Case] = {}
    quiet_since = time.monotonic()

    def progress(made: int) -> None:
        nonlocal quiet_since
        if (now := time.monotonic()) - quiet_since >= QUIET_SECONDS:
            quiet_since = now
            print(f"{entry.place}: made {len(cases) + made:,} of about {total:,} cases", file=sys.stderr)

    for entry in entries:
        if entry not in expanded:
            with _blaming_the_op(suites, entry):
                expanded[entry] = expand(entry, MAX_CASES - len(cases), progress)
        for case in expanded[entry]:
            if (first := cases.setdefault(case.id, case)) is not case:
                cause = f"the case {case.id} is also made at {first.place}; give one entry another name"
                raise InputError(cause, case.place)
    stored.store(expanded)
    return list(cases.values())


@contextmanager
def _blaming_the_op(suites: Suites, entry: Entry) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise failure_in(suites.locate("references", "op", entry.op.name), error) from error
