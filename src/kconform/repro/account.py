"""One case and its result, in full, as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.layouts import GUARD, UPSTREAM, geometry
from kconform.contract.op import Arguments, Op
from kconform.contract.operands import Operand
from kconform.results.records import ErrorMap, Metrics, Outcome

_FIGURES = ("ratio", "max_abs", "diff1", "diff2", "mare", "mere", "rmse")
_STEPS_SHOWN = 3
_NOTES = {
    "composed": "The kernel is composed from smaller ones.",
    "forward_only": "The kernel declares backward=False, so no gradient was checked.",
    "weak": "The case is weak: an all-zero output would pass it.",
    "lenient": "It passes only because of the case's own tolerance.",
}


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(len(row[at]) for row in cells if at < len(row) - 1) for at in _inner_columns(cells)]
    return ["  " + "  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip() for row in cells]


def _inner_columns(cells: list[list[str]]) -> range:
    return range(max(map(len, cells), default=1) - 1)


def environment(backend: str, info: Mapping[str, Any]) -> list[str]:
    rows = [
        ("backend", f"{backend} on {info['device']}, {info['device_name']}"),
        ("versions", ", ".join(f"{library} {version}" for library, version in info["versions"].items())),
        ("switches", ", ".join(f"{switch}={value}" for switch, value in info["precision"].items())),
        *(("emulated", each) for each in info["emulation"]),
        *(("patched", each) for each in info["patches"]),
    ]
    return table([row for row in rows if row[1]])


def arguments(op: Op, case: Case, overwrites: Sequence[str] = ()) -> list[str]:
    """What the kernel is given. Strides and offsets count elements."""
    axes = case.settings()
    if not isinstance(op, GroupOp):
        return _call(op, case, op.describe(axes), overwrites)
    lines = []
    for step in range(min(axes.steps, _STEPS_SHOWN)):
        alike: dict[tuple[str, ...], list[str]] = {}
        for rank in range(axes.ranks):
            call = _call(op, case, op.describe_rank(axes, rank, step), overwrites)
            alike.setdefault(tuple(call), []).append(str(rank))
        for rows, ranks in alike.items():
            who = f"rank {', '.join(ranks)}" if len(alike) > 1 else "every rank"
            lines += [f"  step {step + 1}, {who}", *(f"  {row}" for row in rows)]
    return lines + ([f"  and so on, to step {axes.steps}"] if axes.steps > _STEPS_SHOWN else [])


def _call(op: Op, case: Case, described: Arguments, overwrites: Sequence[str]) -> list[str]:
    rows: list[tuple[str, ...]] = []
    for name, value in described.items():
        if not isinstance(value, Operand):
            if name not in op.optional or value != op.optional[name]:
                rows.append((name, repr(value)))
            continue
        layout = case.layouts.get(name, "contiguous")
        if layout == "expanded" and name in overwrites:
            layout = "contiguous"
        copies = case.copies if name in op.rowwise else 1
        place = geometry([size * (1 if axis else copies) for axis, size in enumerate(value.shape)], layout)
        dtype = str(value.dtype or case.dtype).removeprefix("torch.")
        offset = f", {place.offset - GUARD} past an aligned address" if place.offset != GUARD else ""
        rows.append((name, dtype, str(list(place.shape)), f"strides {list(place.strides)}", layout + offset))
    if case.backward:
        rows.append((UPSTREAM, f"the upstream gradient, {case.layouts.get(UPSTREAM, 'contiguous')}"))
    return table(rows)


def headline(result: Outcome) -> str:
    return f"{result['status']} ({result['check']})" if result["check"] else result["status"]


def findings(result: Outcome) -> Iterator[str]:
    yield from (f"  {line}" for line in result["message"].splitlines())
    yield from (f"  {note}" for flag, note in _NOTES.items() if result.get(flag))
    if result["status"] == "passed" and not result.get("repeat_identical", True):
        yield "  A second call passed too, but with other bits."
    facts = [
        (label, result.get(key)) for label, key in (("called", "function"), ("inputs hash", "inputs_hash"))
    ]
    yield from table([fact for fact in [*facts, ("rank", result.get("rank"))] if fact[1] is not None])
    if outputs := result.get("outputs"):
        rows = [[each["name"], each["shape"], *(each.get(name, "") for name in _FIGURES)] for each in outputs]
        yield from ("", "Errors (ratio is the error over its limit; above 1 fails)")
        yield from table([["", "shape", *_FIGURES], *rows])
        for each in outputs:
            yield from _where_wrong(each)
    if printed := result.get("output", "").strip():
        yield from ("", "The worker printed", *(f"  {line}" for line in printed.splitlines()))


def _where_wrong(figures: Metrics) -> Iterator[str]:
    if not figures.get("worst"):
        return
    yield from ("", f"The worst elements of {figures['name']}")
    rows = [[each["index"], each["got"], each["expected"], each["limit"]] for each in figures["worst"]]
    yield from table([["index", "got", "expected", "limit"], *rows])
    if figures["bad"]:
        yield from _picture(figures["map"])


def _picture(errors: ErrorMap) -> Iterator[str]:
    size = f"{errors['rows']} rows (all leading axes) by {errors['columns']} columns"
    yield f"  Over {size}, # marks the blocks that are beyond their limit:"
    rows = ("".join("#" if float(cell) > 1 else "." for cell in row) for row in errors["cells"])
    for row, alike in groupby(rows):
        yield f"  {row}" + (f"  ({times} such lines)" if (times := len(list(alike))) > 1 else "")
