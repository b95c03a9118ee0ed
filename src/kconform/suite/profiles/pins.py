"""The lock file: for each entry and dtype, a hash of its cases' ids and a hash of each case's inputs."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kconform.errors import InputError, Place
from kconform.suite.yaml_tree import load_documents

LOCK_FILE = "profile.lock"
# These catch drift. Against forgery no length helps, since a results file can state any hash.
INPUT_DIGITS = 6
_LINE = re.compile(rf"[0-9a-f]{{16}}( [0-9a-f]{{{INPUT_DIGITS}}})+")
_HEADING = """\
# Written by `kconform profile pin`: do not edit. Each line is OP-NAME-DTYPE+FEATURES, a hash of
# those cases' ids, and the start of each one's inputs_hash, in the order of their ids.
"""


@dataclass(frozen=True)
class Pin:
    ids: str
    inputs: tuple[str, ...]
    place: Place | None = field(default=None, compare=False)


def hash_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def pin_lines(pins: Mapping[str, Pin]) -> list[str]:
    return [f"{name}: {pin.ids} {' '.join(pin.inputs)}" for name, pin in sorted(pins.items())]


def lock_text(pins: Mapping[str, Pin]) -> str:
    return _HEADING + "".join(f"{line}\n" for line in pin_lines(pins))


def read_pins(folder: Path) -> dict[str, Pin]:
    path = folder / LOCK_FILE
    if not path.exists():
        cause = f"this profile has no {LOCK_FILE}: ask its author, who writes it with `kconform profile pin`"
        raise InputError(cause, Place(folder))
    pins = {}
    for document in load_documents(path):
        for name, node in document.mapping("a lock file").items():
            hashes = node.text(name).lower().split()
            if not _LINE.fullmatch(" ".join(hashes)):
                raise node.error("this line is damaged: it is not a list of hashes")
            pins[name] = Pin(hashes[0], tuple(hashes[1:]), node.place)
    if not pins:
        raise InputError("the file pins no case", Place(path, 1))
    return pins
