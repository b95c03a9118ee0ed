"""Which cases `kconform bench` times when it is given no file."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.errors import InputError
from kconform.flags import LEVELS
from kconform.suite.discovery import Suites, case_files_in
from kconform.suite.entry import read_entries
from kconform.suite.plan import expand_entries, load_cases
from kconform.suite.selection import Selection, ops_meant

_TAG = "models"
_LARGEST = 3


def cases_to_time(suites: Suites, selection: Selection) -> tuple[Selection, list[Case]]:
    """With a selection whose paths hold them. Tags and ids that match no model-sized case find others."""
    if selection.paths:
        return selection, load_cases(suites, selection)
    folders = [root / "timing" for root in suites.roots if (root / "timing").is_dir()]
    sized = replace(selection, paths=folders)
    if selection.tags or selection.ids:
        with suppress(InputError):
            return sized, load_cases(suites, sized)
        return selection, load_cases(suites, selection)

    ops, levels = ops_meant(suites, selection.ops), LEVELS[: LEVELS.index(selection.level) + 1]
    entries = [entry for file in sized.files(suites) for entry in read_entries(file, suites)]
    chosen = [each for each in entries if each.level in levels and (not ops or each.op.name in ops)]
    cases = expand_entries(suites, chosen)
    # A private suite needs no folder of its own for this.
    covered = {each.op.name for each in entries}
    for folder in (root / "cases" for root in suites.roots[1:] if (root / "cases").is_dir()):
        entries = [entry for file in case_files_in(folder) for entry in read_entries(file, suites)]
        allowed = (*levels, "standard")
        own = expand_entries(
            suites, (e for e in entries if e.level in allowed and (not ops or e.op.name in ops))
        )
        if found := _model_sized(suites, own, covered):
            cases += found
            folders.append(folder)
    if not cases:
        raise InputError(f"there is no model-sized case at level {selection.level}; give a case file")
    return replace(selection, paths=folders), list({case.id: case for case in cases}.values())


def _model_sized(suites: Suites, cases: list[Case], covered: set[str]) -> list[Case]:
    """Those with the tag, and the largest plain cases of each op that has no others."""
    found = [case for case in cases if _TAG in case.tags]
    for op in sorted({case.op for case in cases} - covered - {case.op for case in found}):
        of_op = [case for case in cases if case.op == op]
        plain = [case for case in of_op if not case.layouts and case.values == "normal"] or of_op
        plain.sort(key=lambda case: case.cost(footprint(suites.op(case.op), case.settings())))
        found += plain[-_LARGEST:]
    return found
