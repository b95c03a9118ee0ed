"""Entries' cases, kept in the reference cache by op and level: they are much quicker to read than to make."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields

import torch

from kconform.contract.case import Case
from kconform.raw import raw_bytes
from kconform.suite.discovery import Suites
from kconform.suite.entry import Entry
from kconform.verdict.cache import ReferenceCache

_STORED = ("id", "dtype", "shapes", "params", "values", "layouts", "seed", "backward", "after")
_NOT_IN_KEY = ("op", "place", "shapes_place", "exclude")
_LEAST_CASES = 50


class StoredExpansions:
    def __init__(self, entries: Iterable[Entry]) -> None:
        groups: dict[tuple[str, str], list[Entry]] = {}
        # A private op may depend on code that the cache's keys do not cover.
        for entry in (each for each in entries if each.op.is_standard):
            groups.setdefault((entry.op.name, entry.level), []).append(entry)
        self.found: dict[Entry, list[Case]] = {}
        self._missing: dict[str, list[Entry]] = {}
        if groups:
            self._cache = ReferenceCache(Suites())
        for (op, _), group in groups.items():
            if stored := self._cache.load(key := repr(("cases", op, *map(_settings, group)))):
                tables = json.loads(zlib.decompress(raw_bytes(stored[1]["tables"])))
                for entry, rows in zip(group, tables, strict=True):
                    self.found[entry] = [entry.case(**dict(zip(_STORED, row, strict=True))) for row in rows]
            else:
                self._missing[key] = group

    def store(self, made: Mapping[Entry, Sequence[Case]]) -> None:
        """Takes the cases of every entry that was not found."""
        for key, group in self._missing.items():
            tables = [[[getattr(case, name) for name in _STORED] for case in made[each]] for each in group]
            if sum(map(len, tables)) >= _LEAST_CASES:
                packed = bytearray(zlib.compress(json.dumps(tables).encode(), 1))
                self._cache.store(key, {}, {"tables": torch.frombuffer(packed, dtype=torch.uint8)})


def _settings(entry: Entry) -> list[object]:
    # The order of a set differs from process to process.
    rules = [{name: sorted(map(repr, values)) for name, values in rule.items()} for rule in entry.exclude]
    return [rules, *(getattr(entry, each.name) for each in fields(entry) if each.name not in _NOT_IN_KEY)]
