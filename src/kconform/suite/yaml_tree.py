"""Reading YAML into a tree that keeps line numbers and leaves every scalar as text.

PyYAML's own loaders read `1e-3` as a string and `010` as 8, let a duplicate key win silently, and
expand aliases without bound. Here the schema converts each scalar, knowing what it should be.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from kconform.errors import InputError, Place, quoted, unknown

MAX_BYTES = 32 << 20
MAX_DEPTH = 32
MAX_NODES = 5_000_000
"""Counted with every alias expanded."""

T = TypeVar("T")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# cp437 stands for every code page: it gives each byte a letter, and only comments may hold such letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp437"]
_SYNTAX = re.compile(r':\s|":|\[]|\{}|(?:^|\n)#')


@dataclass(slots=True)
class Node:
    value: str | list[Node] | dict[str, Node]
    file: Path
    line: int
    key_line: int = 0
    """The line of the key that this node is the value of."""
    size: int = 1
    """How many nodes this one holds, itself included."""

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.place)

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be a single value, not {self._kind}")
        return self.value

    def read(self, what: str, convert: Callable[[str], T]) -> T:
        """The scalar as `convert` reads it. Its ValueError becomes an error at this line."""
        try:
            return convert(self.text(what))
        except ValueError as error:
            hint = "; several values need [brackets]" if ", " in self.value else ""
            raise self.error(f"{what}: {error}{hint}") from None

    def items(self, what: str) -> list[Node]:
        """The list, where anything else stands for a list of one."""
        if not isinstance(self.value, list):
            return [self]
        if not self.value:
            raise self.error(f"{what} is an empty list")
        return self.value

    def read_all(self, what: str, convert: Callable[[str], T]) -> list[T]:
        """The distinct values of a list, or of a scalar."""
        return list(dict.fromkeys(item.read(what, convert) for item in self.items(what)))

    def mapping(self, what: str, keys: Iterable[str] | None = None, noun: str = "key") -> dict[str, Node]:
        if self.is_empty:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping of names to values, not {self._kind}")
        if keys is not None:
            valid = list(keys)
            for key, node in self.value.items():
                if key not in valid:
                    cause = unknown(noun, key, valid)
                    if ":" in key:
                        cause += "; a colon needs a space after it"
                    raise InputError(f"{what}: {cause}", Place(self.file, node.key_line))
        return self.value

    @property
    def is_empty(self) -> bool:
        return isinstance(self.value, str) and self.value.lower() in ("", "~", "null")

    @property
    def _kind(self) -> str:
        if isinstance(self.value, str):
            return quoted(self.value)
        return "a list" if isinstance(self.value, list) else "a mapping"


def read_text(path: Path) -> str:
    """A file's text, in whichever encoding an editor saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", Place(path)) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", Place(path))
    # Here, so that --help does not wait for it.
    import charset_normalizer

    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Ranked as prose, short files are misread. The right reading is the densest in YAML's or JSON's syntax.
    reading = max(readings, key=lambda each: len(_SYNTAX.findall(str(each))) / (len(str(each)) or 1))
    # A guessed letter in a name would change a case's id.
    for number, line in enumerate(str(reading).splitlines() if reading.encoding == "cp437" else (), 1):
        if not re.split(r"(?:^|\s)#", line, maxsplit=1)[0].isascii():
            raise InputError("this line is not UTF-8: save the file as UTF-8", Place(path, number))
    # A no-break space looks like any other, and arrives with text pasted from a web page.
    return str(reading).replace("\u00a0", " ").removesuffix("\x1a")


def load_documents(path: Path) -> list[Node]:
    """The file's documents, less the empty ones."""
    # An accent may be saved as part of its letter or after it, and ids must not tell the two apart.
    text = unicodedata.normalize("NFC", read_text(path))
    # Each of these stands for a value at least, and counting them takes no time.
    if sum(map(text.count, (",", ": ", ":\n", ":\r", "- ", "-\n", "-\r"))) > MAX_NODES:
        raise too_many_values(Place(path))
    try:
        documents = _TreeBuilder(path).build(yaml.parse(text, _Loader))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        cause = f"the character {bad[0]!r} is not allowed in YAML" if bad else f"not valid YAML: {error}"
        raise InputError(cause, Place(path, text.count("\n", 0, bad.start()) + 1 if bad else 1)) from None
    return [document for document in documents if not document.is_empty]


def too_many_values(place: Place) -> InputError:
    cause = (
        f"with its aliases and defaults expanded, the file holds more than the limit of {MAX_NODES:,} values"
    )
    return InputError(cause, place)


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> InputError:
    lines = text.splitlines() or [""]
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if re.match(r" *\t", lines[line - 1]):
        cause += "; indent with spaces, not tabs"
    elif lines[line - 1].startswith("```"):
        cause = "this line is Markdown's fence, not YAML: remove it"
    return InputError(cause, Place(path, line))


class _TreeBuilder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._anchors: dict[str, Node] = {}
        self._nodes = 0

    def build(self, events: Iterator[Any]) -> list[Node]:
        self._events = events
        return [self._node(event, 1) for event in events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: Any, depth: int) -> Node:
        node = Node("", self._path, event.start_mark.line + 1)
        before = self._nodes
        self._nodes += 1
        if depth > MAX_DEPTH:
            raise node.error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if (target := self._anchors.get(str(event.anchor))) is None:
                raise node.error(
                    f"the alias *{event.anchor} names no anchor that ends before it; "
                    "text that starts with * needs quotes"
                )
            self._nodes += target.size - 1
            node = Node(target.value, self._path, target.line)
        elif isinstance(event, yaml.ScalarEvent):
            node.value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = self._sequence(depth)
        else:
            node.value = self._mapping(depth)
        if self._nodes > MAX_NODES:
            raise too_many_values(Place(self._path, event.start_mark.line + 1))
        node.size = self._nodes - before
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, depth: int) -> list[Node]:
        items: list[Node] = []
        previous_end = -2
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            node = self._node(event, depth + 1)
            follows_comma = event.start_mark.index == previous_end + 1
            if follows_comma and isinstance(node.value, str) and re.fullmatch(r"0\d\d", node.value):
                raise node.error(
                    f"'{items[-1].value},{node.value}' is ambiguous: write numbers without commas"
                )
            items.append(node)
            previous_end = event.end_mark.index if isinstance(node.value, str) else -2
        return items

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            name = key.text("a key").strip()
            if name in own:
                raise key.error(f"duplicate key {quoted(name)}, first given on line {own[name].key_line}")
            own[name] = self._node(next(self._events), depth + 1)
            own[name].key_line = key.line
        if (merge := own.pop("<<", None)) is not None:
            for source in merge.items("a merge key"):
                for name, node in source.mapping("a merge key's value").items():
                    own.setdefault(name, node)
        return own
