"""A model's config.json, read so that no value is guessed and no key is passed over in silence."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kconform.contract.fields import read_flag, read_integer, read_real
from kconform.errors import InputError, Place, quoted
from kconform.suite.yaml_tree import read_text

T = TypeVar("T")
Keys = tuple[str, ...]
MAX_SIZE = 1 << 24

_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}\n]')


@dataclass
class _File:
    path: Path
    values: Mapping[str, Any]
    lines: dict[Keys, int]
    read: set[Keys] = field(default_factory=set)
    assumed: dict[str, str] = field(default_factory=dict)


class Config:
    """One JSON object. A reader takes a key's spellings, with `|` between them, the current one first.

    A key that is missing takes the default, which is then listed in the case file. So is a key that
    nothing has read.
    """

    def __init__(self, values: Mapping[str, Any], file: _File, keys: Keys = ()) -> None:
        self._values, self._file, self._keys = values, file, keys

    def size(self, key: str, default: int, minimum: int = 1) -> int:
        return self._read(key, partial(_size, minimum), default)

    def optional_size(self, key: str, default: int | None = None, minimum: int = 1) -> int | None:
        """A size for which null means that there is none."""
        return None if self._is_null(key) else self._read(key, partial(_size, minimum), default)

    def number(self, key: str, default: float) -> float:
        return self._read(key, _positive, default)

    def optional_number(self, key: str, default: float | None = None) -> float | None:
        return None if self._is_null(key) else self._read(key, _positive, default)

    def number_or_zero(self, key: str, default: float) -> float:
        return self._read(key, _not_negative, default)

    def flag(self, key: str, default: bool = False) -> bool:
        return self._read(key, read_flag, default)

    def text(self, key: str, default: str = "") -> str:
        return self._read(key, _word, default)

    def texts(self, key: str) -> list[str]:
        return self._items(key, str.strip)

    def indices(self, key: str) -> list[int]:
        return self._items(key, partial(_size, 0))

    def raw(self, key: str) -> Any:
        """The value as JSON has it, or None: for a key that may be of several kinds."""
        self.ignore(*key.split("|"))
        return next((self._values[name] for name in self._given(key)), None)

    def has(self, key: str) -> bool:
        """Whether the key is there with a value other than null."""
        return any(self._values.get(name) is not None for name in key.split("|"))

    def section(self, key: str, default: Mapping[str, Any] | None = None) -> Config:
        """A nested object. One that is missing reads as `default`, or as empty."""
        name = next(iter(self._given(key)), key.partition("|")[0])
        if (values := self._values.get(name)) is None and default:
            values = dict(default)
            self._file.assumed[".".join((*self._keys, name))] = json.dumps(values)
        if values is not None and not isinstance(values, dict):
            raise self.error(name, f"expected an object in braces, got {_shown(values)}")
        return Config(values or {}, self._file, (*self._keys, name))

    def outermost(self) -> Config:
        """The whole file, of which this may be a nested part."""
        return Config(self._file.values, self._file)

    def beside(self, name: str) -> Config | None:
        """Another JSON file in the model's folder, if it is there."""
        path = self._file.path.with_name(name)
        return read_config(path) if path.is_file() else None

    def keys(self) -> list[str]:
        return list(self._values)

    def ignore(self, *patterns: str) -> None:
        """Marks the keys that match these globs as having no bearing on any kernel."""
        for name in self._values:
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                self._file.read.add((*self._keys, name))

    def error(self, key: str, cause: str) -> InputError:
        name = next(iter(self._given(key)), key.partition("|")[0])
        keys = (*self._keys, name)
        line = self._file.lines.get(keys) or self._file.lines.get(self._keys, 1)
        return InputError(f"{'.'.join(keys)}: {cause}", Place(self._file.path, line))

    def assumed(self) -> list[str]:
        return [f"{key} = {value}" for key, value in self._file.assumed.items()]

    def unread(self) -> Iterator[str]:
        for name, value in self._values.items():
            keys = (*self._keys, name)
            if keys in self._file.read or value is None or value is False or value in ([], {}):
                continue
            if self.was_read(name):
                yield from self.section(name).unread()
            else:
                yield ".".join(keys)

    def was_read(self, name: str) -> bool:
        """Whether this key, or any key under it, has been read or ignored."""
        keys = (*self._keys, name)
        return any(read[: len(keys)] == keys for read in self._file.read)

    def items(self) -> list[tuple[str, Any]]:
        """Each key with its JSON value. None counts as read."""
        return list(self._values.items())

    def _given(self, key: str) -> list[str]:
        return [name for name in key.split("|") if self._values.get(name) is not None]

    def _is_null(self, key: str) -> bool:
        return not self.has(key) and any(name in self._values for name in key.split("|"))

    def _read(self, key: str, convert: Callable[[str], T], default: T) -> T:
        values = {name: self._convert(name, self._values[name], convert) for name in self._given(key)}
        if len(set(values.values())) > 1:
            said = " but ".join(f"{name} is {_shown(self._values[name])}" for name in values)
            raise self.error(key, f"two spellings of one key disagree: {said}")
        if not values and default != "":
            self._file.assumed[".".join((*self._keys, key.partition("|")[0]))] = json.dumps(default)
        return next(iter(values.values()), default)

    def _items(self, key: str, convert: Callable[[str], T]) -> list[T]:
        if not isinstance(items := self.raw(key) if self.has(key) else [], list):
            raise self.error(key, f"expected a list in brackets, got {_shown(items)}")
        return [self._convert(self._given(key)[0], item, convert) for item in items]

    def _convert(self, name: str, value: object, convert: Callable[[str], T]) -> T:
        self._file.read.add((*self._keys, name))
        try:
            if isinstance(value, (list, dict)):
                raise ValueError(f"expected a single value, got {_shown(value)}")
            return convert(value if isinstance(value, str) else json.dumps(value))
        except ValueError as error:
            raise self.error(name, str(error)) from None


def _shown(value: object) -> str:
    return quoted(value) if isinstance(value, str) else json.dumps(value)[:80]


def _word(text: str) -> str:
    if not text.strip():
        raise ValueError("the value is empty")
    return text.strip()


def _size(minimum: int, text: str) -> int:
    if not minimum <= (size := read_integer(text)) <= MAX_SIZE:
        raise ValueError(f"must be from {minimum} to {MAX_SIZE:,}, not {size}")
    return size


def _positive(text: str) -> float:
    if (number := read_real(text)) <= 0:
        raise ValueError(f"must be above 0, not {number:g}")
    return number


def _not_negative(text: str) -> float:
    if (number := read_real(text)) < 0:
        raise ValueError(f"must be at least 0, not {number:g}")
    return number


def read_config(path: Path) -> Config:
    """`path` is the file, or a model's folder."""
    path = path / "config.json" if path.is_dir() else path
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError("the file is empty", Place(path, 1))
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON: {error.msg}{_hint(text, error)}", Place(path, error.lineno)
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            "not a model's config: it nests too deep, or a number is too long", Place(path, 1)
        ) from None
    if not isinstance(values, dict):
        raise InputError("a model's config is one JSON object, in braces", Place(path, 1))
    return Config(values, _File(path, values, _key_lines(path, text)))


def _hint(text: str, error: json.JSONDecodeError) -> str:
    rest = text[error.pos :].lstrip(", \t\n")
    if rest.startswith(("//", "/*", "#")):
        return "; JSON has no comments"
    if rest.startswith(("}", "]")) and re.search(r",\s*[]}]?$", text[: error.pos + 1][-200:]):
        return "; remove the comma after the last item"
    if rest.startswith("```"):
        return "; remove the Markdown fence"
    if text.startswith("version https://git-lfs"):
        return "; this is a Git LFS pointer, so fetch the file itself"
    return ""


def _key_lines(path: Path, text: str) -> dict[Keys, int]:
    """The line of each key in valid JSON. The json module would let a duplicate key win in silence."""
    lines: dict[Keys, int] = {}
    objects: list[tuple[Keys, dict[str, int]]] = []
    keys: Keys = ()
    line = 1
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            objects.append((keys, {}))
        elif token[0] == "}":
            keys = objects.pop()[0]
        elif token[2]:
            (parents, seen), name = objects[-1], json.loads(token[1])
            if name in seen:
                cause = f"duplicate key {quoted(name)}, first given on line {seen[name]}"
                raise InputError(cause, Place(path, line))
            keys = (*parents, name)
            seen[name] = lines[keys] = line
        line += token[0].count("\n")
    return lines
