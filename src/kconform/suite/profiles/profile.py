"""A profile as a run and a verifier use it: the cases that a claim requires, checked against the pins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kconform.backend import PROMISES
from kconform.dtypes import dtype_name
from kconform.errors import InputError, Place, unknown
from kconform.flags import split_names
from kconform.suite.discovery import Suites
from kconform.suite.profiles.definition import CORE, EVERY_FEATURE, Definition
from kconform.suite.profiles.pins import hash_lines, pin_lines, read_pins

if TYPE_CHECKING:
    from kconform.contract.case import Case
    from kconform.suite.entry import Entry


@dataclass(frozen=True)
class Requirement:
    case: Case
    parts: tuple[str, ...]
    """The core or the features that ask for the case, then the features that ask for a promise on it."""
    promises: tuple[str, ...]
    inputs_pin: str
    """The start of its `inputs_hash` in a run without --seed."""


class Profile:
    """Loading one needs no torch. Its case files are read when its cases are first asked for."""

    def __init__(self, suites: Suites, definition: Definition, is_standard: bool = False) -> None:
        self._suites = suites
        self._definition = definition
        self._pins = read_pins(definition.folder)
        self.is_standard = is_standard
        self.folder = definition.folder
        self.name = definition.name
        self.description = definition.description
        self.dtypes = definition.dtypes
        self.features = definition.features

    @cached_property
    def digest(self) -> str:
        """Of all that a claim depends on. Comments, descriptions and line ends do not count."""
        features = sorted(f"{each.name} {each.promise}" for each in self.features.values())
        return hash_lines([self.name, " ".join(self.dtypes), *features, *pin_lines(self._pins)])

    def dtype_meant(self, given: str | None) -> str:
        """What --dtype means."""
        dtype = self.dtypes[0] if given is None else dtype_name(given)
        if dtype is None or dtype not in self.dtypes:
            raise InputError(f"{self.name}: {unknown('dtype', given or '', self.dtypes)}")
        return dtype

    def features_meant(self, given: Iterable[str]) -> tuple[str, ...]:
        """What --feature means, in the profile's order: names, several with commas, or `all`."""
        names = split_names(list(given))
        for name in names:
            if name not in self.features and name != EVERY_FEATURE:
                raise InputError(f"{self.name}: {unknown('feature', name, self.features)}")
        return tuple(name for name in self.features if name in names or EVERY_FEATURE in names)

    def requirements(self, dtype: str | None = None, features: Iterable[str] = ()) -> list[Requirement]:
        """In file order. Raises InputError if a case is not as it was pinned."""
        dtype, claimed = self.dtype_meant(dtype), self.features_meant(features)
        not_chosen = set(self.dtypes) - {dtype}
        entries = [
            entry
            for entry in self._entries
            if entry.dtypes[0] not in not_chosen and set(self._definition.needs(entry.tags)) <= set(claimed)
        ]
        cases, groups = cases_by_pin(self._suites, self._definition, entries)
        inputs_pins: dict[str, str] = {}
        for name, group in groups.items():
            pin = self._pins[name]
            if hash_lines(case.id for case in group) != pin.ids or len(group) != len(pin.inputs):
                raise self._changed(f"the cases of {name} have changed", group[0].place)
            inputs_pins.update(zip((case.id for case in group), pin.inputs, strict=True))
        promising = {name: promise for name in claimed if (promise := self.features[name].promise)}
        promises = tuple(name for name in PROMISES if name in promising.values())
        return [
            Requirement(case, self._parts(case, promising), promises, inputs_pins[case.id]) for case in cases
        ]

    def _parts(self, case: Case, promising: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(self._definition.needs(case.tags) or [CORE]), *promising]))

    @cached_property
    def _entries(self) -> list[Entry]:
        entries = list(self._definition.entries(self._suites))
        places = {
            self._definition.pin_name(each.op.name, each.name, each.dtypes[0], each.tags): each.place
            for each in entries
        }
        for name, place in places.items():
            if name not in self._pins:
                raise self._changed(f"{name} was added or renamed", place)
        for name, pin in self._pins.items():
            if name not in places:
                raise self._changed(f"{name} was removed from the case files", pin.place)
        self._definition.check_parts(entries)
        return entries

    def _changed(self, change: str, place: Place | None) -> InputError:
        advice = "restore the files, or publish a profile with a new name (`kconform profile pin`)"
        return InputError(f"{change} since the profile {self.name} was pinned: {advice}", place)


def cases_by_pin(
    suites: Suites, definition: Definition, entries: Iterable[Entry]
) -> tuple[list[Case], dict[str, list[Case]]]:
    """The entries' cases in file order, and those under each pin in the order of their ids."""
    from kconform.suite.plan import expand_entries

    cases = expand_entries(suites, entries)
    groups: dict[str, list[Case]] = {}
    for case in sorted(cases, key=lambda case: case.id):
        groups.setdefault(definition.pin_name(case.op, case.name, case.dtype, case.tags), []).append(case)
    return cases, groups
