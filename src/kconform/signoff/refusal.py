"""A reason why a claim fails."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from kconform.text import clean, count, one_line

OTHER_SEED = "other seed"
SMALLER_CLAIM = "smaller claim"
MISSING_CASES = "missing cases"
MISSING_OUTPUTS = "missing stored outputs"
DAMAGED_OUTPUTS = "damaged stored outputs"
# These come from what a verifier was given or asked for, and say nothing against the results themselves.
_MENDABLE = (OTHER_SEED, SMALLER_CLAIM, MISSING_CASES, MISSING_OUTPUTS, DAMAGED_OUTPUTS)


class Refusal(NamedTuple):
    kind: str
    """One of the names in docs/signoff.md."""
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {one_line(clean(self.detail), 900)}"


def is_mendable(written: str) -> bool:
    """Of a refusal as a certificate holds it."""
    return written.partition(":")[0] in _MENDABLE


def of_cases(kind: str, causes: Mapping[str, str]) -> Refusal:
    """One refusal for many cases. `causes` has what is wrong with each, by id."""
    case, cause = next(iter(causes.items()))
    example = f"{case}: {one_line(cause, 400)}" if cause else case
    if len(causes) == 1:
        return Refusal(kind, example)
    ops = {case.partition("-")[0] for case in causes}
    return Refusal(kind, f"{count(len(causes), 'case')} of {count(len(ops), 'op')}, such as {example}")
