"""The cases that a command's options select, from case files or from a profile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kconform.errors import InputError
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection

if TYPE_CHECKING:
    from kconform.contract.case import Case

PROFILE_HELP = {"--profile": "Take the cases of this profile's core, not those of the case files."}


def selected_cases(
    suites: Suites, selection: Selection, profile: str | None, features: Sequence[str], dtype: str | None
) -> list[Case]:
    from kconform.suite.plan import load_cases
    from kconform.suite.profiles import cases_among, load_profile

    if profile is None:
        if features or dtype:
            raise InputError("--feature and --dtype need --profile")
        return load_cases(suites, selection)
    required = [each.case for each in load_profile(suites, profile).requirements(dtype, features)]
    if not (cases := cases_among(required, suites, selection)):
        raise InputError(f"the selection matches none of the {len(required):,} cases of this claim")
    return cases
