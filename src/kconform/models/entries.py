"""From the entries that a family asks for to valid ones, at a level at which a host can run them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from kconform.checks.capability import STANDARD_BYTES, host_bytes
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.errors import InputError
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand

Fields = dict[str, Any]


class OpEntries:
    """One op's entries, with a line for each that was left out, raised to level full or cut."""

    def __init__(self, op: Op, dtype: str, asked: list[Fields], train: bool) -> None:
        self.op = op
        self.defaults = {"dtypes": dtype, **({"backward": False} if op.differentiable else {})}
        self.entries: list[Fields] = []
        self.cases = 0
        self.left_out: list[str] = []
        self.heavy: list[str] = []
        self.cuts: list[str] = []
        self._seen: list[Fields] = []
        for entry in [*asked, *(_with_backward(asked) if train and op.differentiable else ())]:
            self._admit(_tidied(op, entry), entry.get("cut"))

    def _admit(self, fields: Fields, cut: str | None) -> None:
        # Two layers of the same sizes need one case.
        if (settings := {**self.defaults, **fields, "name": ""}) in self._seen:
            return
        self._seen.append(settings)
        try:
            count, needed = self._measured(fields)
        except InputError as error:
            self.left_out.append(f"{fields['name']}: {error.cause.partition(';')[0]}")
            return
        self.entries.append(fields)
        self.cases += count
        if "level" not in fields and needed > STANDARD_BYTES:
            if cut:
                self._add_cut(fields, cut)
            fields["level"] = "full"
            self.heavy.append(f"{fields['name']} ({needed / (1 << 30):,.0f} GiB)")

    def _add_cut(self, whole: Fields, size: str) -> None:
        for shapes in self._halved(whole["shapes"], size):
            fields = {**whole, "name": f"{whole['name']}_cut", "shapes": shapes}
            try:
                count, needed = self._measured(fields)
            except InputError:
                continue
            if needed <= STANDARD_BYTES:
                self.entries.append(fields)
                self.cases += count
                changes = (
                    f"{key} {was} -> {shapes[key]}"
                    for key, was in whole["shapes"].items()
                    if shapes[key] != was
                )
                self.cuts.append(f"{fields['name']}: {', '.join(changes)}")
                return

    def _halved(self, shapes: Fields, size: str) -> Iterator[Fields]:
        """A size that may not exceed the cut one stays at half of it, so that there is still a choice."""
        bounded = [name for name, each in self.op.shapes.items() if each.at_most == size and name in shapes]
        length = shapes.get(size)
        while isinstance(length, int) and length > 1:
            length = (length + 1) // 2
            yield {**shapes, size: length, **{name: min(shapes[name], (length + 1) // 2) for name in bounded}}

    def _measured(self, fields: Fields) -> tuple[int, int]:
        """Checks an entry as `kconform validate` will. Gives its cases' count, and the most bytes of one."""
        cases = expand(read_entry(self.op, {**self.defaults, **fields}))
        needs = (
            host_bytes(footprint(self.op, case.settings()), case.backward)
            * max(1, self.op.group_size(case.shapes))
            for case in cases
        )
        return len(cases), max(needs, default=0)


def _with_backward(entries: list[Fields]) -> Iterator[Fields]:
    for entry in entries:
        if "backward" not in entry and not entry["name"].endswith("decode"):
            name = f"{entry['name'].removesuffix('prefill').removesuffix('_')}_train".removeprefix("_")
            yield {**entry, "name": name, "backward": True}


def _tidied(op: Op, entry: Mapping[str, Any]) -> Fields:
    """Options that are off are left out. A number is kept, since readers compare it with the config."""
    off = {name for name, param in op.params.items() if param.default is False}
    params = {
        name: value
        for name, value in entry.get("params", {}).items()
        if value is not None and not (value is False and name in off)
    }
    fields = {**entry, "shapes": _folded(entry["shapes"]), "params": _folded(params), "cut": None}
    return {key: value for key, value in fields.items() if value}


def _folded(axes: Mapping[str, Any]) -> Fields:
    """Each list without its repeats, and a list of one as that value."""
    lists = {
        name: list(dict.fromkeys(each if isinstance(each, list) else [each])) for name, each in axes.items()
    }
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}
