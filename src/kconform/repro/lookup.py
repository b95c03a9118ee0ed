"""From an id to its case: in the case files if it is there, else from what the id spells out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kconform.contract.case import Case
from kconform.contract.layouts import NAMED_LAYOUTS, UPSTREAM
from kconform.contract.op import Op
from kconform.dtypes import ALL_DTYPES
from kconform.errors import InputError, quoted, unknown
from kconform.suite.discovery import Suites
from kconform.suite.entry import read_entries
from kconform.suite.plan import expand_entries, files_to_read
from kconform.suite.retirement import with_retirement
from kconform.suite.selection import Selection
from kconform.suite.single_case import case_of
from kconform.text import slug

# A sign inside a number, as in `eps:1e-05` or `shift:-120`, is followed by a digit.
_NEXT_SETTING = re.compile(r"-(?=[^\W\d])")
_NEXT_CHANGE = re.compile(r"\+(?=[^\W\d])")
_ENTRY_KEYS = {"values": "values", "seed": "seeds", "copies": "copies"}


def split_reference(text: str) -> tuple[Path | None, str, str | None]:
    """The file, id and backend in `FILE::ID[BACKEND]`, of which only the id is needed."""
    file, _, name = text.strip().strip("'\"`").rpartition("::")
    case_id, _, backend = name.partition("[")
    return Path(file) if file else None, case_id.strip(), backend.partition("]")[0] or None


def find_case(suites: Suites, case_id: str, paths: Sequence[Path] = ()) -> Case:
    """A case that no file here holds has no `place`."""
    op_name = case_id.partition("-")[0]
    if op_name not in (ops := suites.op_names()):
        cause = unknown("op", op_name, ops)
        raise InputError(f"a case id starts with its op: {cause}; a private op needs --suite")
    entries = [
        entry
        for file in files_to_read(suites, Selection(paths, ops=[op_name]))
        for entry in read_entries(file, suites)
        if case_id.startswith(f"{entry.op.name}-{slug(entry.name)}-")
    ]
    listed = [case for case in expand_entries(suites, entries) if case.id == case_id]
    return with_retirement(suites, listed, "full")[0] if listed else case_from_id(suites.op(op_name), case_id)


def case_from_id(op: Op, case_id: str) -> Case:
    words = case_id.split("-")
    # An entry's name may hold a dtype too, but no setting is one.
    at = max((index for index, word in enumerate(words) if word in ALL_DTYPES and index > 1), default=0)
    try:
        if not at:
            raise InputError("an id is OP-NAME-DTYPE and then settings, as `kconform list cases` shows")
        fields: dict[str, Any] = {"name": "-".join(words[1:at]), "dtypes": words[at]}
        for setting in filter(None, _NEXT_SETTING.split("-".join(words[at + 1 :]))):
            _read_setting(op, setting, fields)
        return case_of(op, fields)
    except InputError as error:
        raise InputError(f"{quoted(case_id)} is not a case's id: {error.cause}") from None


def _read_setting(op: Op, setting: str, fields: dict[str, Any]) -> None:
    name, value = _pair(setting)
    first, *changes = _NEXT_CHANGE.split(setting)
    group, operands = fields, (*op.arguments, UPSTREAM)
    if first == "after":
        name, value = "after", dict(map(_pair, changes))
    elif setting == "forward":
        name, value = "backward", False
    elif name in operands and value in (*NAMED_LAYOUTS, "all") and not _is_choice(op, name, value):
        group = fields.setdefault("layouts", {})
    elif name in op.shapes or name in op.params:
        group = fields.setdefault("shapes" if name in op.shapes else "params", {})
    elif name in _ENTRY_KEYS:
        name = _ENTRY_KEYS[name]
    elif name in operands:
        raise InputError(unknown("layout", str(value), NAMED_LAYOUTS))
    else:
        raise InputError(unknown("setting", name, dict.fromkeys([*op.shapes, *op.params, *_ENTRY_KEYS])))
    if name in group or (value == "all" and name not in op.params):
        raise InputError(f"{name} takes one value")
    group[name] = value


def _pair(setting: str) -> tuple[str, Any]:
    name, colon, value = setting.partition(":")
    if colon and not value:
        raise InputError(f"{name} has no value")
    return name, value or True


def _is_choice(op: Op, name: str, value: str) -> bool:
    return value in getattr(op.params.get(name), "choices", ())
