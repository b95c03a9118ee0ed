"""The shapes and layouts that a watch saw, as an ordinary case file. It holds none of the model's data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from kconform.capture.options import Options
from kconform.checks.capability import STANDARD_BYTES, host_bytes
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.errors import InputError
from kconform.results.files import replacing
from kconform.results.store import read_results
from kconform.suite.discovery import Suites
from kconform.suite.single_case import case_of
from kconform.text import clean, count, listed, slug

Fields = dict[str, Any]
# Decoding gives each token's attention a shape of its own.
_MOST_ENTRIES = 40


def write_cases(files: Sequence[Path], options: Options, path: Path) -> str:
    """Gives a sentence on what was written."""
    suites = Suites(options.suites)
    results = [each for file in files for each in read_results(file)]
    differentiated = {each.get("line") for each in results if each.get("direction") == "backward"}
    entry_for = suites.import_module(suites.roots[0] / "models" / "_calls.py").entry_for
    entries: dict[str, dict[str, Fields | None]] = {}
    uncovered: set[str] = set()
    for result in (each for each in results if each.get("direction") == "forward" and each.get("arguments")):
        name, fields = entry_for(result) or ("", None)
        if fields is None:
            uncovered.add(result["function"])
        elif (key := repr(fields)) not in (known := entries.setdefault(name, {})):
            fields["name"] = (
                f"{slug(result.get('module') or result['op'].rpartition(':')[2])}_{len(known) + 1}"
            )
            known[key] = _valid(suites.op(name), fields, result.get("line") in differentiated)
    kept = {name: _spread(list(filter(None, each.values()))) for name, each in sorted(entries.items())}
    if not (total := sum(map(len, kept.values()))):
        return "No case file was written: none of the calls has an op in the suite."
    left_out = sum(map(len, entries.values())) - total
    notes = [
        "The shapes and layouts of a watched run. The values are drawn anew, and none is the model's.",
        *([f"No op covers: {listed(sorted(uncovered), limit=60)}."] if uncovered else ()),
        *(
            [f"Left out, as too many or as not valid for their op: {count(left_out, 'shape')}."]
            if left_out
            else ()
        ),
    ]
    try:
        with replacing(path) as file:
            file.writelines(f"# {' '.join(clean(note).split())}\n" for note in notes)
            file.write("---\n".join(_document(name, each) for name, each in kept.items() if each))
    except InputError as error:
        return f"No case file was written: {error}"
    return f"Wrote {count(total, 'case')} to {path}."


def _valid(op: Op, fields: Fields, has_backward: bool) -> Fields | None:
    """The nearest entry that the op takes."""
    for variant in _variants(op, fields, has_backward):
        try:
            case = case_of(op, variant)
        except (InputError, ValueError):
            continue
        is_heavy = host_bytes(footprint(op, case.settings()), case.backward) > STANDARD_BYTES
        return {"name": fields["name"], **variant, **({"level": "full"} if is_heavy else {})}
    return None


def _variants(op: Op, fields: Fields, has_backward: bool) -> Iterator[Fields]:
    for layouts in (fields.get("layouts"), None):
        for backward in (True, False)[not has_backward :] if op.differentiable else (None,):
            variant = fields | {"layouts": layouts, "backward": backward}
            yield {key: value for key, value in variant.items() if value not in (None, {})}


def _spread(entries: list[Fields]) -> list[Fields]:
    """The first half of the places go to the first entries, and the rest evenly to the others."""
    first, rest = entries[: _MOST_ENTRIES // 2], entries[_MOST_ENTRIES // 2 :]
    return first + rest[:: -max(1, -(-len(rest) // (_MOST_ENTRIES // 2)))][::-1]


def _document(op: str, entries: list[Fields]) -> str:
    flows = (
        yaml.safe_dump(each, default_flow_style=True, sort_keys=False, width=1 << 16) for each in entries
    )
    return f"op: {op}\ncases:\n" + "".join(f"  - {each}" for each in flows)
