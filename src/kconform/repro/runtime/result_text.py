"""A result, in full, as lines of text. The command and its reproducers both print these."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from kconform.results.records import ErrorMap, Metrics, Outcome

_FIGURES = ("ratio", "max_abs", "diff1", "diff2", "mare", "mere", "rmse", "rmse_all")
_NOTES = {
    "composed": "The kernel is composed from smaller ones.",
    "weak": "The case is weak: an all-zero output would pass it.",
    "lenient": "It passes only because of the case's own tolerance.",
}


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    inner = range(max(map(len, cells), default=1) - 1)
    widths = [max(len(row[at]) for row in cells if at < len(row) - 1) for at in inner]
    return ["  " + "  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip() for row in cells]


def indented(text: str) -> list[str]:
    return [f"  {line}" for line in text.splitlines()]


def summary(result: Outcome) -> list[str]:
    heading = f"{result['status']} ({result['check']})" if result["check"] else result["status"]
    return [f"Result: {heading}", *indented(result["message"]), *remarks(result)]


def remarks(result: Outcome) -> Iterator[str]:
    """What else failed, and what weakens the verdict."""
    for each in result.get("also_failed", ()):
        yield from indented(f"Also failed ({each['check']}): {each['message']}")
    for warning in result.get("warnings", ()):
        yield from indented(f"Warning: {warning}")
    if declined := result.get("backward_declined"):
        yield from indented(f"The backward declined, so no gradient was checked: {declined}")
    elif result.get("forward_only"):
        yield "  The kernel declares backward=False, so no gradient was checked."
    yield from (f"  {note}" for flag, note in _NOTES.items() if result.get(flag))
    if modes := result.get("reduced"):
        yield f"  The limits allow for {' and '.join(modes)}, which the kernel declares."
    if result["status"] == "passed" and not result.get("repeat_identical", True):
        yield "  A second call passed too, but with other bits."


def details(result: Outcome) -> Iterator[str]:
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
        yield from ("", "The worker printed", *indented(printed))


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
