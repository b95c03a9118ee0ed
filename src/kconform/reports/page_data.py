"""The results as the page's script reads them: an index, and blocks of details that it opens on demand."""

from __future__ import annotations

import base64
import gzip
import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from markupsafe import Markup

from kconform.dtypes import SPELLINGS
from kconform.reports.changes import KINDS, Changes
from kconform.reports.coverage import promise_statuses
from kconform.reports.failure_details import SHADE_EDGES
from kconform.reports.failure_groups import FailureGroup, gist
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, Row, pack
from kconform.reports.statuses import BADGES, FLAGS, UNTRIED
from kconform.text import one_line

BLOCK = 2000
PLAIN_UP_TO = 2000
"""A report with no more results than this is left uncompressed, where a text search can see into it."""
_AS_THEY_ARE = ("op", "dtype", "status", "check", "flags", "message", "function")
_WORDING = attrgetter(
    *_AS_THEY_ARE,
    "device",
    "reason",
    "also_failed",
    "backward_declined",
    "warnings",
    "promises",
    "promise_notes",
)


def blocks(merged: MergedRuns, groups: Sequence[FailureGroup], changes: Changes | None) -> Iterator[Markup]:
    compress = len(merged.rows) > PLAIN_UP_TO
    yield _element("index", pack(_index(merged, groups, changes)), compress)
    keys = merged.table.index.tolist()
    for start in range(0, len(keys), BLOCK):
        details = [
            f"[{pack([row.source, row.remarks(), row.seconds, _needs(merged, row)])},{row.packed_tensors},"
            f"{merged.details.json(key)}]"
            for row, key in zip(merged.rows[start : start + BLOCK], keys[start : start + BLOCK], strict=True)
        ]
        yield _element(f"details-{start // BLOCK}", f"[{','.join(details)}]", compress)
    cases = list(merged.cases.values())
    for start in range(0, len(cases), BLOCK):
        yield _element(f"cases-{start // BLOCK}", pack(cases[start : start + BLOCK]), compress)


def _needs(merged: MergedRuns, row: Row) -> str:
    """Only a finding is sent to someone else. But no call of a watch can be rerun without its inputs."""
    is_sent = row.status not in ("passed", *UNTRIED) or merged.sources[row.source].is_watch
    return merged.rerun_needs(row) if is_sent else ""


def _index(merged: MergedRuns, groups: Sequence[FailureGroup], changes: Changes | None) -> dict[str, Any]:
    rows = merged.rows
    places = {case: place for place, case in enumerate(merged.cases)}
    ops = sorted({op for device in merged.devices for op in device.known_ops})
    return {
        "block": BLOCK,
        "looks": BADGES,
        "flags": FLAGS,
        "changes": {kind: look.word for kind, look in KINDS.items()},
        "figures": list(FIGURES.values()),
        "shades": SHADE_EDGES,
        "spellings": SPELLINGS,
        "devices": [device.name for device in merged.devices],
        "backends": [device.first.backend for device in merged.devices],
        "selections": ["; ".join(device.selections) for device in merged.devices],
        "absences": [{op: device.absence(op) for op in ["", *ops]} for device in merged.devices],
        "ops": ops,
        "families": {op: family for source in merged.sources for op, family in source.families.items()},
        "groups": [[group.title, group.shared, len(group.rows)] for group in groups],
        "reruns": [source.rerun for source in merged.sources],
        "ids": list(merged.cases),
        "case": [places[row.case] for row in rows],
        "ratio": [
            row.ratio if math.isfinite(row.ratio) else "inf" if row.ratio > 0 else None for row in rows
        ],
        **_kinds(merged, groups, changes),
    }


def _kinds(merged: MergedRuns, groups: Sequence[FailureGroup], changes: Changes | None) -> dict[str, Any]:
    """Rows that read alike are of one kind. Each row names its kind, and the columns describe the kinds."""
    names = [device.name for device in merged.devices]
    group_of = {id(row): str(number) for number, group in enumerate(groups, 1) for row in group.rows}
    # A case's verdict and its speed may both have changed.
    changes_of: dict[tuple[str, str], tuple[tuple[str, str], ...]] = {}
    for kind in KINDS:
        for change in changes.by_kind[kind] if changes else ():
            place = change.device, change.case
            changes_of[place] = (*changes_of.get(place, ()), (kind, change.what))
    kinds: dict[tuple[object, str, tuple[tuple[str, str], ...]], int] = {}
    firsts: list[Row] = []
    codes = []
    for row in merged.rows:
        key = _WORDING(row), group_of.get(id(row), ""), changes_of.get((names[row.device], row.case), ())
        if (code := kinds.setdefault(key, len(kinds))) == len(firsts):
            firsts.append(row)
        codes.append(code)
    columns = {
        **{key: [getattr(row, key) for row in firsts] for key in _AS_THEY_ARE},
        "device": [names[row.device] for row in firsts],
        "finding": ["yes" * merged.is_finding(row) for row in firsts],
        "group": [group for _, group, _ in kinds],
        "change": ["\n".join(kind for kind, _ in each) for _, _, each in kinds],
        "what": ["\n".join(what for _, what in each) for _, _, each in kinds],
        "reason": [gist(row.message) if row.status == "unsupported" else "" for row in firsts],
        "promise": [" ".join(map(":".join, promise_statuses(row))) for row in firsts],
        "remarks": [" ".join(one_line(text) for _, text in row.remarks()) for row in firsts],
    }
    return {"kind": codes, "columns": {key: _coded(values) for key, values in columns.items()}}


def _coded(values: list[str]) -> dict[str, object]:
    codes: dict[str, int] = {}
    return {"codes": [codes.setdefault(value, len(codes)) for value in values], "names": list(codes)}


def _element(name: str, json: str, compress: bool) -> Markup:
    if compress:
        kind, body = "application/gzip", base64.b64encode(gzip.compress(json.encode(), 4, mtime=0)).decode()
    else:
        kind, body = "application/json", json.replace("<", "\\u003c").replace(">", "\\u003e")
    return Markup(f'<script type="{kind}" id="data-{name}">{body}</script>\n')
