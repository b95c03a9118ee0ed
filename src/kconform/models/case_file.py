"""From a model's plan to the text of its case file."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from kconform.errors import InputError
from kconform.models.entries import OpEntries
from kconform.models.families import Model
from kconform.suite.discovery import Suites
from kconform.text import clean

_WIDTH = 108


class ModelCaseFile:
    """`prefix` starts each entry's name, so that the files of several models can run together."""

    def __init__(self, suites: Suites, model: Model, prefix: str) -> None:
        self._model = model
        self._prefix = prefix
        self._ops = [
            OpEntries(suites.op(op), model.dtype, entries, model.plan.train)
            for op, entries in model.plan.entries.items()
        ]
        self.cases = sum(each.cases for each in self._ops)
        if not self.cases:
            causes = self._by_op(lambda each: each.left_out[:1])
            raise InputError(f"this config makes no valid case: {'; '.join(causes[:1])}")

    def text(self) -> str:
        model = self._model
        phases = "prefill, decode and training" if model.plan.train else "prefill and decode"
        split = f", on one of {model.plan.ranks} tensor-parallel ranks" if model.plan.ranks > 1 else ""
        title = f"The kernels of a {model.family} model in {model.dtype}, for {phases}{split}."
        body = "---\n".join(self._document(each) for each in self._ops if each.entries)
        return "".join(f"# {line}".rstrip() + "\n" for line in [title, *self.notes()]) + "\n" + body

    def notes(self) -> Iterator[str]:
        model = self._model
        # A kind of kernel is an op, or a feature that no op has. An op that lost an entry does not count.
        covered = [each.op.name for each in self._ops if not each.left_out]
        kinds = len(self._ops) + len(model.plan.uncovered)
        sections = {
            f"Covered {len(covered)} of the model's {kinds} kinds of kernel": _joined(covered),
            "Not covered by any op": model.plan.uncovered,
            "Left out, because the op does not take these values": self._by_op(lambda each: each.left_out),
            "Not in the config, so assumed to be the family's default": model.assumed,
            "In the config but not read, so check that they change no kernel": _joined(model.unread),
            "Choices made": model.plan.notes,
            "At level full because of their size (run them with --level full)": _joined(
                self._by_op(lambda each: each.heavy)
            ),
            "Cut to fit a host with 16 GB, with the model's widths": self._by_op(lambda each: each.cuts),
        }
        for heading, items in sections.items():
            yield from ("", f"{heading}:") if items else ()
            for item in items:
                line = " ".join(clean(item).split())
                yield from textwrap.wrap(line, _WIDTH, initial_indent="- ", subsequent_indent="  ")

    def _by_op(self, lines: Callable[[OpEntries], list[str]]) -> list[str]:
        return [f"{each.op.name} {line}" for each in self._ops for line in lines(each)]

    def _document(self, of_op: OpEntries) -> str:
        named = ({**fields, "name": f"{self._prefix}_{fields['name']}"} for fields in of_op.entries)
        lines = "".join(f"  - {_flow(fields)}\n" for fields in named)
        return f"op: {of_op.op.name}\ndefaults: {_flow(of_op.defaults)}\ncases:\n{lines}"


def _joined(names: list[str]) -> list[str]:
    return [", ".join(names)] if names else []


def _flow(fields: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(fields), default_flow_style=True, sort_keys=False, width=1 << 16).strip()
