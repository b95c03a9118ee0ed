"""From a model's plan to the text of its case file."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.errors import InputError
from kconform.models.families import Model
from kconform.suite.discovery import Suites
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand
from kconform.text import clean

# The elements that a case of level `standard` may have: its reference then needs a few GB.
STANDARD_ELEMENTS = 1 << 28
_WIDTH = 108


class ModelCaseFile:
    """`prefix` starts each entry's name, so that the files of several models can run together."""

    def __init__(self, suites: Suites, model: Model, prefix: str) -> None:
        self._model = model
        self._prefix = prefix
        self._heavy: list[str] = []
        self._left_out: list[str] = []
        self.cases = 0
        documents = [self._document(suites.op(op), entries) for op, entries in model.plan.entries.items()]
        self._body = "---\n".join(filter(None, documents))
        if not self._body:
            raise InputError(f"this config makes no valid case: {'; '.join(self._left_out[:1])}")

    def text(self) -> str:
        model = self._model
        split = f", on one of {model.plan.ranks} tensor-parallel ranks" if model.plan.ranks > 1 else ""
        title = f"The kernels of a {model.family} model in {model.dtype}, for prefill and decode{split}."
        return "".join(f"# {line}".rstrip() + "\n" for line in [title, *self.notes()]) + "\n" + self._body

    def notes(self) -> Iterator[str]:
        model = self._model
        sections = {
            "Not covered by any op": model.plan.uncovered,
            "Left out, because the op does not take these values": self._left_out,
            "Not in the config, so assumed to be the family's default": model.assumed,
            "In the config but not read, so check that they change no kernel": _joined(model.unread),
            "Choices made": model.plan.notes,
            "At level full because of their size (run them with --level full)": _joined(self._heavy),
        }
        for heading, items in sections.items():
            yield from ("", f"{heading}:") if items else ()
            for item in items:
                line = " ".join(clean(item).split())
                yield from textwrap.wrap(line, _WIDTH, initial_indent="- ", subsequent_indent="  ")

    def _document(self, op: Op, entries: list[dict[str, Any]]) -> str:
        defaults = {"dtypes": self._model.dtype, **({"backward": False} if op.differentiable else {})}
        lines, seen = [], []
        for entry in entries:
            fields = {key: value for key, value in _without_defaults(op, entry).items() if value}
            # Two layers of the same sizes need one case.
            if (settings := {**fields, "name": ""}) not in seen and self._admit(op, defaults, fields):
                seen.append(settings)
                lines.append(f"  - {_flow({**fields, 'name': self._prefix + '_' + fields['name']})}\n")
        return f"op: {op.name}\ndefaults: {_flow(defaults)}\ncases:\n{''.join(lines)}" if lines else ""

    def _admit(self, op: Op, defaults: Mapping[str, Any], fields: dict[str, Any]) -> bool:
        """Checks an entry as `kconform validate` will, and raises its level if it is large."""
        try:
            cases = expand(read_entry(op, {**defaults, **fields}))
        except InputError as error:
            self._left_out.append(f"{op.name} {fields['name']}: {error.cause.partition(';')[0]}")
            return False
        if (
            "level" not in fields
            and max(footprint(op, case.settings()) for case in cases) > STANDARD_ELEMENTS
        ):
            fields["level"] = "full"
            self._heavy.append(f"{op.name} {fields['name']}")
        self.cases += len(cases)
        return True


def _without_defaults(op: Op, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Options that are off are left out. A number is kept, since readers compare it with the config."""
    params = {
        name: value
        for name, value in entry.get("params", {}).items()
        if value is not None and not (value is False and op.params[name].default is False)
    }
    return {**entry, "shapes": _folded(entry["shapes"]), "params": _folded(params)}


def _folded(axes: Mapping[str, Any]) -> dict[str, Any]:
    """Each list without its repeats, and a list of one as that value."""
    lists = {
        name: list(dict.fromkeys(each if isinstance(each, list) else [each])) for name, each in axes.items()
    }
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}


def _joined(names: list[str]) -> list[str]:
    return [", ".join(names)] if names else []


def _flow(fields: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(fields), default_flow_style=True, sort_keys=False, width=1 << 16).strip()
