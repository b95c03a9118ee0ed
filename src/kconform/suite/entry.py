"""The schema of a case file: from its YAML tree to entries whose values are checked and typed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kconform.contract.case import Case, Tolerance
from kconform.contract.distributions import DISTRIBUTIONS, NAMED_DISTRIBUTIONS, NAN_ROWS, SPARSE
from kconform.contract.fields import Scalar, read_flag, read_integer
from kconform.contract.layouts import LAYOUTS, ONLY_BY_NAME, UPSTREAM
from kconform.contract.op import Op
from kconform.dtypes import ALL_DTYPES, DTYPES, dtype_name
from kconform.errors import InputError, Place, read_choice, unknown
from kconform.flags import LEVELS, split_names
from kconform.suite.discovery import Suites
from kconform.suite.sizes import MAX_ELEMENTS
from kconform.suite.spread_sweeps import SPREAD_SWEEPS
from kconform.suite.sweeps import EVERY_OPERAND, SWEEPS
from kconform.suite.tolerances import read_tolerances
from kconform.suite.yaml_tree import MAX_NODES, Node, load_documents, too_many_values
from kconform.text import listed

T = TypeVar("T")
MAX_NAME = 1000
MAX_EXCLUSIONS = 200
DEFAULT_DTYPES = ["float32", "float16", "bfloat16"]
_AUTOMATIC: dict[str, Tolerance | None] = dict.fromkeys(DTYPES)
_read_level = partial(read_choice, "level", choices=LEVELS)
_read_way = partial(read_choice, "way", choices=("product", "pairwise"))
_ENTRY_KEYS = (
    *("name", "level", "tags", "shapes", "dtypes", "params", "values", "layouts", "seeds", "backward"),
    *("after", "copies", "tolerance", "exclude", "expand", "sweep"),
)


@dataclass(frozen=True, eq=False)
class Entry:
    """Each list is an axis."""

    op: Op
    place: Place
    name: str
    level: str
    tags: tuple[str, ...]
    shapes: list[dict[str, list[int]]]
    shapes_place: Place
    dtypes: list[str]
    params: dict[str, list[Scalar]]
    values: list[str]
    layouts: dict[str, list[str]]
    single_layouts: list[str]
    """Layouts that each operand takes on its own."""
    seeds: list[int]
    backward: list[bool]
    after: list[dict[str, Scalar] | None]
    copies: int
    tolerances: dict[str, Tolerance | None]
    exclude: list[dict[str, frozenset[Scalar]]]
    pairwise: bool
    sweeps: list[str]

    @property
    def is_spread(self) -> bool:
        return any(name in SPREAD_SWEEPS for name in self.sweeps)

    def case(self, dtype: str, **own: Any) -> Case:
        """One of its cases, given the fields in which they differ."""
        return Case(
            self.op.name,
            self.name,
            dtype,
            copies=self.copies,
            level=self.level,
            tags=self.tags,
            tolerance=self.tolerances.get(dtype),
            place=self.place,
            **own,
        )


def read_entries(path: Path, suites: Suites) -> Iterator[Entry]:
    documents = load_documents(path)
    if not documents:
        raise InputError("the file is empty: it needs `op` and `cases`", Place(path, 1))
    values = 0
    op_names = tuple(suites.op_names())
    for document in documents:
        # Other keys may hold anchors for the entries to share.
        fields = {key: node for key, node in document.mapping("a case file").items() if not _is_spare(key)}
        Node(fields, path, document.line).mapping("a case file", ("op", "cases", "defaults"))
        for key in ("op", "cases"):
            if key not in fields or fields[key].is_empty:
                raise document.error(f"a case file needs `{key}`")
        op = suites.op(fields["op"].read("op", partial(_read_op, op_names)))
        defaults = fields["defaults"].mapping("defaults", _ENTRY_KEYS) if "defaults" in fields else {}
        entries = fields["cases"].items("cases")
        values += document.size + len(entries) * sum(node.size for node in defaults.values())
        if values > MAX_NODES:
            raise too_many_values(fields.get("defaults", document).place)
        for node in entries:
            try:
                yield _read_entry(op, node, {**defaults, **node.mapping("a case entry", _ENTRY_KEYS)})
            except InputError:
                # The standard suite gains ops and options, which an older private op of that name lacks.
                if op.is_standard or not suites.is_standard(path):
                    raise


def read_entry(op: Op, fields: Mapping[str, object]) -> Entry:
    """One entry that stands in no file."""
    node = _node_of(fields)
    return _read_entry(op, node, node.mapping("a case entry", _ENTRY_KEYS))


def _node_of(value: object) -> Node:
    if isinstance(value, Mapping):
        return Node({key: _node_of(each) for key, each in value.items()}, Path(), 0)
    return Node(list(map(_node_of, value)) if isinstance(value, list) else str(value), Path(), 0)


def _read_name(text: str) -> str:
    if len(text) > MAX_NAME:
        raise ValueError(f"longer than the limit of {MAX_NAME} characters")
    return text.strip()


def _read_op(names: tuple[str, ...], text: str) -> str:
    try:
        return read_choice("op", text, names)
    except ValueError as error:
        raise ValueError(f"{error}; a private suite's own op needs --suite") from None


def _is_spare(key: str) -> bool:
    return key.startswith(("x-", "_", "."))


def read_dtype(text: str) -> str:
    if (name := dtype_name(text)) is None:
        raise ValueError(unknown("dtype", text, ALL_DTYPES))
    return name


def _dtype_of(op: Op, text: str) -> str:
    if (name := dtype_name(text)) not in op.dtypes:
        raise ValueError(
            unknown("dtype", text, op.dtypes) + (f": {op.name} has no such cases" if name else "")
        )
    return name


def _read_entry(op: Op, entry: Node, fields: dict[str, Node]) -> Entry:
    fields = {key: node for key, node in fields.items() if not node.is_empty}

    nothing = Node("", entry.file, entry.line)
    shapes = fields.get("shapes", nothing)

    def one(key: str, convert: Callable[[str], T], default: T) -> T:
        return fields[key].read(key, convert) if key in fields else default

    def axis(key: str, convert: Callable[[str], T], default: list[T]) -> list[T]:
        return fields[key].read_all(key, convert) if key in fields else default

    layouts, single_layouts = _layouts(op, fields["layouts"]) if "layouts" in fields else ({}, [])
    sweeps = (
        _names(fields["sweep"], "sweep", tuple(SWEEPS), tuple(SPREAD_SWEEPS)) if "sweep" in fields else []
    )
    if len({name in SPREAD_SWEEPS for name in sweeps}) > 1:
        raise fields["sweep"].error(f"{listed(list(SPREAD_SWEEPS))} need an entry without other sweeps")
    expand = one("expand", _read_way, "pairwise" if sweeps else "product")
    return Entry(
        op=op,
        place=entry.place,
        name=one("name", _read_name, "case"),
        level=one("level", _read_level, "standard"),
        tags=tuple(split_names(axis("tags", _read_name, []))) if fields.get("tags", nothing).value else (),
        shapes=[_shapes(op, node) for node in shapes.items("shapes")],
        shapes_place=shapes.place,
        dtypes=axis(
            "dtypes",
            partial(_dtype_of, op),
            [each for each in DEFAULT_DTYPES if each in op.dtypes] or [*op.dtypes],
        ),
        params=_params(op, fields.get("params", nothing)),
        values=_names(fields["values"], "value distribution", DISTRIBUTIONS, (SPARSE, NAN_ROWS))
        if "values" in fields
        else ["normal"],
        layouts=layouts,
        single_layouts=single_layouts,
        seeds=axis("seeds", partial(_at_least, 0), [0]),
        backward=_backward(op, fields.get("backward")),
        after=[_after(op, node) for node in fields["after"].items("after")] if "after" in fields else [None],
        copies=_copies(op, fields["copies"]) if "copies" in fields else 1,
        tolerances=read_tolerances(fields["tolerance"]) if "tolerance" in fields else _AUTOMATIC,
        exclude=_rules(op, fields.get("exclude", nothing)),
        pairwise=expand == "pairwise",
        sweeps=sweeps,
    )


def _at_least(minimum: int, text: str) -> int:
    value = read_integer(text)
    if value < minimum:
        raise ValueError(f"must be at least {minimum}, not {value}")
    if value > MAX_ELEMENTS:
        raise ValueError(f"{value:,} is beyond the limit of {MAX_ELEMENTS:,}")
    return value


def _names(node: Node, noun: str, choices: tuple[str, ...], beyond_all: tuple[str, ...] = ()) -> list[str]:
    names = node.read_all(f"{noun}s", partial(read_choice, noun, choices=(*choices, *beyond_all, "all")))
    return [*choices, *(name for name in names if name in beyond_all)] if "all" in names else names


def _shapes(op: Op, node: Node) -> dict[str, list[int]]:
    given = node.mapping(f"shapes of {op.name}", op.shapes, "size")
    for name, size in op.shapes.items():
        if size.default is None and name not in given:
            raise node.error(f"{op.name} needs the size {name!r} under shapes")
    return {
        name: given[name].read_all(name, partial(_at_least, size.minimum))
        for name, size in op.shapes.items()
        if name in given
    }


def _params(op: Op, node: Node) -> dict[str, list[Scalar]]:
    given = node.mapping(f"params of {op.name}", op.params, "param")
    for name, param in op.params.items():
        if param.required and name not in given:
            raise node.error(f"{op.name} needs {name!r} under params")
    return {
        name: given[name].read_all(name, param.read) if name in given else [param.default]
        for name, param in op.params.items()
    }


def _layouts(op: Op, node: Node) -> tuple[dict[str, list[str]], list[str]]:
    if not node.is_empty and not isinstance(node.value, dict):
        return {}, _names(node, "layout", LAYOUTS, ONLY_BY_NAME)
    names = (EVERY_OPERAND, *op.arguments, *([UPSTREAM] if op.differentiable else []))
    given = node.mapping(f"layouts of {op.name}", names, "operand")
    return {name: _names(given[name], "layout", LAYOUTS, ONLY_BY_NAME) for name in names if name in given}, []


def _backward(op: Op, node: Node | None) -> list[bool]:
    if node is None:
        return [bool(op.differentiable)]
    wanted = node.read_all("backward", read_flag)
    if True in wanted and not op.differentiable:
        raise node.error(f"{op.name} has no backward")
    return wanted


def _after(op: Op, node: Node) -> dict[str, Scalar]:
    given = node.mapping("after", op.params, "param")
    return {name: given[name].read(name, param.read) for name, param in op.params.items() if name in given}


def _copies(op: Op, node: Node) -> int:
    copies = node.read("copies", partial(_at_least, 1))
    if copies > 1 and not op.rowwise:
        raise node.error(f"{op.name} has no row-wise operands to make copies of")
    return copies


def _rules(op: Op, node: Node) -> list[dict[str, frozenset[Scalar]]]:
    rules = node.items("exclude") if node.value else []
    if len(rules) > MAX_EXCLUSIONS:
        raise node.error(f"an entry may have at most {MAX_EXCLUSIONS} exclusions; each can list many values")
    return [_rule(op, rule) for rule in rules]


def _rule(op: Op, node: Node) -> dict[str, frozenset[Scalar]]:
    readers: dict[str, Callable[[str], Scalar]] = {
        "dtype": read_dtype,
        "values": partial(read_choice, "value distribution", choices=NAMED_DISTRIBUTIONS),
        "backward": read_flag,
        "seed": read_integer,
        **dict.fromkeys(op.shapes, read_integer),
        **{name: param.read for name, param in op.params.items()},
    }
    given = node.mapping("exclude", readers, "name")
    if not given:
        raise node.error("an exclusion needs at least one name and value")
    return {name: frozenset(values.read_all(name, readers[name])) for name, values in given.items()}
