"""Which cases a command asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from kconform.errors import InputError, Place, unknown
from kconform.families import by_family
from kconform.flags import LEVELS
from kconform.suite.discovery import Suites, case_files_in


def level_for(given: str | None, ids: Sequence[str] = (), profile: str | None = None) -> str:
    """The level that a command means. A profile's cases, and one that is named in full, may be of any."""
    if given:
        return given.strip().lower()
    is_named_in_full = ids and not any(set("*?[") & set(each) for each in ids)
    return LEVELS[-1] if profile or is_named_in_full else "standard"


def ops_meant(suites: Suites, names: Sequence[str]) -> list[str]:
    """The ops that --op means by these names: each is an op, else a family, else a glob on ops."""
    ops, meant = suites.op_names(), []
    for name in names:
        if name in ops:
            meant.append(name)
            continue
        families = by_family({op: suites.op(op).family for op in ops})
        if not (found := families.get(name) or [op for op in ops if fnmatchcase(op, name)]):
            cause = unknown("op", name, [*ops, *families])
            raise InputError(f"{cause} (`kconform list ops` shows the ops and their families)")
        meant += found
    return list(dict.fromkeys(meant))


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path] = ()
    """Case files and folders. Without any, every suite's cases."""
    level: str = "standard"
    ops: Sequence[str] = ()
    """Ops, families, or globs on ops."""
    tags: Sequence[str] = ()
    ids: Sequence[str] = ()
    """Case ids, or globs on them."""

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise InputError(unknown("level", self.level, LEVELS))

    def files(self, suites: Suites) -> list[Path]:
        files = []
        for path in self.paths:
            if not (found := case_files_in(path)):
                raise InputError("this folder holds no .yaml or .yml case file", Place(path))
            files += found
        return list({file.resolve(): file for file in files or suites.case_files()}.values())
