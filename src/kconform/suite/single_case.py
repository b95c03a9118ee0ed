"""A case as the entry of a case file, and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import yaml

from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.dtypes import DTYPES
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand


def entry_of(op: Op, case: Case) -> dict[str, Any]:
    """The fields of the entry that makes exactly this case, less those at their defaults."""
    fields = {
        "name": case.name,
        "shapes": dict(case.shapes),
        "dtypes": case.dtype,
        "params": {name: value for name, value in case.params.items() if value != op.params[name].default},
        "values": case.values,
        "layouts": dict(case.layouts),
        "seeds": case.seed,
        "backward": case.backward,
        "after": None if case.after is None else dict(case.after),
        "copies": case.copies,
        "tolerance": case.tolerance and dataclasses.asdict(case.tolerance),
    }
    defaults = {"params": {}, "values": "normal", "layouts": {}, "seeds": 0, "copies": 1}
    unset = {"backward": bool(op.differentiable) and case.dtype in DTYPES, "after": None, "tolerance": None}
    return {key: value for key, value in fields.items() if value != (defaults | unset).get(key, ...)}


def case_of(op: Op, fields: Mapping[str, Any]) -> Case:
    """The case of an entry without lists, checked as a file's would be. Raises InputError."""
    (case,) = expand(read_entry(op, fields))
    return dataclasses.replace(case, place=None)


def case_file(op: Op, case: Case) -> str:
    """A whole case file with this one case."""
    entry = yaml.safe_dump([entry_of(op, case)], default_flow_style=None, sort_keys=False, width=1000)
    return f"op: {op.name}\ncases:\n" + "".join(f"  {line}\n" for line in entry.splitlines())
