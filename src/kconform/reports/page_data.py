"""The results as the page's script reads them: an index, and blocks of details that it opens on demand."""

from __future__ import annotations

import base64
import gzip
import math
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from kconform.reports.changes import KINDS, Changes
from kconform.reports.failure_details import SHADE_EDGES
from kconform.reports.failure_groups import FailureGroup
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, pack
from kconform.reports.statuses import BADGES, FLAGS

BLOCK = 2000
PLAIN_UP_TO = 2000
"""A report with no more results than this is left uncompressed, where a text search can see into it."""


def blocks(merged: MergedRuns, groups: Sequence[FailureGroup], changes: Changes | None) -> Iterator[Markup]:
    compress = len(merged.rows) > PLAIN_UP_TO
    yield _element("index", pack(_index(merged, groups, changes)), compress)
    keys = merged.table.index.tolist()
    for start in range(0, len(keys), BLOCK):
        details = [
            f"[{pack([row.source, row.function, row.remarks(), row.seconds])},{row.packed_tensors},"
            f"{merged.details.json(key)}]"
            for row, key in zip(merged.rows[start : start + BLOCK], keys[start : start + BLOCK], strict=True)
        ]
        yield _element(f"details-{start // BLOCK}", f"[{','.join(details)}]", compress)
    cases = list(merged.cases.values())
    for start in range(0, len(cases), BLOCK):
        yield _element(f"cases-{start // BLOCK}", pack(cases[start : start + BLOCK]), compress)


def _index(merged: MergedRuns, groups: Sequence[FailureGroup], changes: Changes | None) -> dict[str, Any]:
    rows = merged.rows
    places = {case: place for place, case in enumerate(merged.cases)}
    group_of = {id(row): number for number, group in enumerate(groups, 1) for row in group.rows}
    kind_of = {(c.device, c.case): kind for kind in KINDS for c in changes.by_kind[kind]} if changes else {}
    names = [device.name for device in merged.devices]
    columns = {
        "device": [names[row.device] for row in rows],
        "group": [str(group_of.get(id(row), "")) for row in rows],
        "finding": ["yes" * merged.is_finding(row) for row in rows],
        "change": [kind_of.get((names[row.device], row.case), "") for row in rows],
        **{key: merged.table[key].tolist() for key in ("op", "dtype", "status", "check", "flags", "message")},
    }
    return {
        "block": BLOCK,
        "looks": BADGES,
        "flags": FLAGS,
        "changes": {kind: look.word for kind, look in KINDS.items()},
        "figures": list(FIGURES.values()),
        "shades": SHADE_EDGES,
        "devices": names,
        "reruns": [source.rerun for source in merged.sources],
        "ids": list(merged.cases),
        "case": [places[row.case] for row in rows],
        "ratio": [
            row.ratio if math.isfinite(row.ratio) else "inf" if row.ratio > 0 else None for row in rows
        ],
        "columns": {key: _coded(values) for key, values in columns.items()},
    }


def _coded(values: list[str]) -> dict[str, object]:
    codes: dict[str, int] = {}
    return {"codes": [codes.setdefault(value, len(codes)) for value in values], "names": list(codes)}


def _element(name: str, json: str, compress: bool) -> Markup:
    if compress:
        kind, body = "application/gzip", base64.b64encode(gzip.compress(json.encode(), 4, mtime=0)).decode()
    else:
        kind, body = "application/json", json.replace("<", "\\u003c").replace(">", "\\u003e")
    return Markup(f'<script type="{kind}" id="data-{name}">{body}</script>\n')
