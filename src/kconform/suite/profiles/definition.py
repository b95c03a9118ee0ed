"""A profile's own file, and the entries of the case files beside it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kconform.backend import PROMISES
from kconform.dtypes import ALL_DTYPES, dtype_name
from kconform.errors import InputError, Place, quoted, read_choice
from kconform.flags import LEVELS
from kconform.suite.discovery import Suites, is_case_file
from kconform.suite.yaml_tree import Node, load_documents
from kconform.text import slug

if TYPE_CHECKING:
    from kconform.suite.entry import Entry

PROFILE_FILE = "profile.yaml"
CORE = "core"
EVERY_FEATURE = "all"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_KEYS = ("name", "description", "dtypes", "level", "features")


@dataclass(frozen=True)
class Feature:
    name: str
    description: str
    place: Place
    promise: str | None = None
    """It must then hold on every required case."""


@dataclass(frozen=True)
class Definition:
    folder: Path
    case_files: tuple[Path, ...]
    name: str
    description: str
    dtypes: tuple[str, ...]
    """Those of which a claim takes one. The first is the default."""
    level: str
    features: Mapping[str, Feature]

    def needs(self, tags: Iterable[str]) -> tuple[str, ...]:
        """The features that must all be claimed before a case with these tags is required."""
        return tuple(sorted(self.features.keys() & tags))

    def pin_name(self, op: str, name: str, dtype: str, tags: Iterable[str]) -> str:
        return "+".join([f"{op}-{slug(name)}-{dtype}", *self.needs(tags)])

    def entries(self, suites: Suites) -> Iterator[Entry]:
        """Each once for each of its dtypes, so that a pairwise entry asks the same of every dtype."""
        from kconform.suite.entry import read_entries

        for entry in (entry for file in self.case_files for entry in read_entries(file, suites)):
            if LEVELS.index(entry.level) > LEVELS.index(self.level):
                continue
            if any(entry.tolerances.values()):
                raise InputError("a profile's cases have automatic limits: remove `tolerance`", entry.place)
            yield from (dataclasses.replace(entry, dtypes=[dtype]) for dtype in entry.dtypes)

    def check_parts(self, entries: Iterable[Entry]) -> None:
        """A claim must never hold because it requires nothing."""
        asked = {(self.needs(entry.tags), entry.dtypes[0]) for entry in entries}
        for dtype in self.dtypes:
            if ((), dtype) not in asked:
                raise InputError(f"the core has no case in {dtype}", Place(self.folder / PROFILE_FILE))
            parts = {needs for needs, each in asked if each == dtype or each not in self.dtypes}
            for name, feature in self.features.items():
                if not feature.promise and (name,) not in parts:
                    cause = f"the feature {name} requires nothing in {dtype}: no entry has only its tag"
                    raise InputError(cause, feature.place)


def read_definition(folder: Path) -> Definition:
    path = folder / PROFILE_FILE
    documents = load_documents(path)
    if len(documents) != 1:
        place = documents[1].place if documents else Place(path, 1)
        raise InputError("a profile's file holds one mapping, with `name` and `dtypes`", place)
    given = documents[0].mapping("a profile", _KEYS)
    fields = {key: node for key, node in given.items() if not node.is_empty}
    for key in ("name", "dtypes"):
        if key not in fields:
            raise documents[0].error(f"a profile needs `{key}`")
    features = fields["features"].mapping("features") if "features" in fields else {}
    read_level = partial(read_choice, "level", choices=LEVELS)
    return Definition(
        folder,
        tuple(file for file in sorted(folder.glob("[!.]*")) if is_case_file(file) and file != path),
        fields["name"].read("name", read_name),
        _description(fields),
        tuple(fields["dtypes"].read_all("dtypes", _read_dtype)),
        fields["level"].read("level", read_level) if "level" in fields else "standard",
        {name: _feature(name, node) for name, node in features.items()},
    )


def read_name(text: str) -> str:
    if not _NAME.fullmatch(text.strip()):
        raise ValueError(f"{quoted(text)} must be 1 to 64 ASCII letters, digits, `-`, `_` and `.`")
    return text.strip()


def read_feature_name(text: str) -> str:
    if text in (CORE, EVERY_FEATURE):
        raise ValueError(f"{text!r} is reserved")
    return read_name(text)


def _read_dtype(text: str) -> str:
    return read_choice("dtype", dtype_name(text) or text, ALL_DTYPES)


def _description(fields: Mapping[str, Node]) -> str:
    return " ".join(fields["description"].text("description").split()) if "description" in fields else ""


def _feature(name: str, node: Node) -> Feature:
    key = Node(name, node.file, node.key_line)
    key.read("a feature's name", read_feature_name)
    is_text = isinstance(node.value, str)
    fields = {"description": node} if is_text else node.mapping(name, ("description", "promise"))
    read_promise = partial(read_choice, "promise", choices=PROMISES)
    promise = fields["promise"].read("promise", read_promise) if "promise" in fields else None
    return Feature(name, _description(fields), key.place, promise)
