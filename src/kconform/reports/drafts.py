"""Drafts known-failure entries that cover a run's failures and none of its passes."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kconform.errors import InputError, unknown
from kconform.reports.columns import Column
from kconform.reports.conditions import Condition, as_set, conditions, members
from kconform.reports.failure_groups import by_kernel, contrast, kinds_of_finding
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import CaseSummary, Row
from kconform.reports.rule_search import explain
from kconform.reports.statuses import KERNEL_FAULTS, PASSING, UNTRIED
from kconform.text import count, listed, one_line

_FEWEST_FOR_A_RULE = 3


def failing_backend(merged: MergedRuns, wanted: str | None) -> str:
    """The backend to draft for: an expectation file belongs to one."""
    backends = sorted({device.first.backend for device in merged.devices})
    if wanted is not None:
        if wanted not in backends:
            raise InputError(unknown("backend", wanted, backends))
        return wanted
    failing = sorted({d.first.backend for d in merged.devices if KERNEL_FAULTS & set(d.counts)})
    if len(failing) > 1:
        raise InputError(f"{listed(failing)} have failures: choose one with --backend")
    return (failing or backends)[0]


def draft(merged: MergedRuns, backend: str) -> str:
    """The text of an expectation file; empty if the backend has no failures."""
    devices = [device for device in merged.devices if device.first.backend == backend]
    entries = []
    for rows in by_kernel(merged):
        if (device := merged.devices[rows[0].device]) in devices:
            for covered, selection in _selections(rows, merged.cases):
                first = covered[0]
                checks = [first.check if first.status == "failed" else first.status]
                checks += sorted({check for row in covered for check, _ in row.also_failed} - {*checks})
                check = checks if len(checks) > 1 else checks[0]
                entry = {**selection, "check": check, "reason": "", **_scope(device, devices)}
                entries.append(f"  # {count(len(covered), 'case')}, such as: {one_line(first.message, 90)}\n")
                entries += [f"  {'  ' if i else '- '}{line}\n" for i, line in enumerate(_lines(entry))]
    header = f"# For backends/{backend}.expect.yaml. Give each entry its reason: an empty one is refused.\n"
    if any(device.gaps for device in devices):
        header += (
            "# The run is incomplete, so an entry may also cover cases that did not run and would pass.\n"
        )
    return f"{header}known_failures:\n{''.join(entries)}" if entries else ""


def _selections(rows: list[Row], cases: dict[str, CaseSummary]) -> Iterator[tuple[list[Row], dict[str, Any]]]:
    # A case that was not judged speaks neither for a rule nor against it.
    rows = [row for row in rows if row.status not in UNTRIED and row.status != "error"]
    kinds = [kind for kind in kinds_of_finding(rows) if rows[kind[0]].status in KERNEL_FAULTS]
    if not kinds:
        return
    op = rows[0].op
    globbed = all(row.case.startswith(f"{op}-") for row in rows)
    usable = [condition for condition in conditions(rows, cases) if _writable(condition)]
    usable += [
        Condition("name", name, name, as_set(cases[row.case].name == name for row in rows))
        for name in dict.fromkeys(cases[row.case].name for row in rows)
        if re.fullmatch(r"[a-z][a-z_-]*", name)
    ]
    for kind in kinds:
        passing, _ = contrast(rows, rows[kind[0]])
        if any(rows[position].also_failed for position in kind):
            # The entry lists those checks too, which any passing case may have made.
            passing = as_set(row.status in PASSING for row in rows)
        for rule in explain(sum(1 << position for position in kind), passing, usable):
            covered = members(rule.failing, rows)
            if globbed and not rule.passing and len(covered) >= _FEWEST_FOR_A_RULE:
                where = {condition.axis: condition.where for condition in rule.conditions}
                yield covered, {"case": f"{glob.escape(op)}-*", **({"where": where} if where else {})}
            else:
                ids = [glob.escape(row.case) for row in covered]
                yield covered, {"case": ids if len(ids) > 1 else ids[0]}


def _writable(condition: Condition) -> bool:
    values = condition.where if isinstance(condition.where, list) else [condition.where]
    return not any(value is None or str(value).startswith(("[", "{")) for value in values)


def _scope(device: Column, devices: list[Column]) -> dict[str, Any]:
    """Where one backend ran in several places, what confines an entry to this one."""
    own = device.first
    scope: dict[str, Any] = {}
    if any(other.first.hardware != own.hardware for other in devices):
        scope["devices"] = sorted({glob.escape(source.hardware) for source in device.sources})
    versions = {
        name: f"=={version}"
        for name, version in own.versions.items()
        if any(other.first.versions.get(name) != version for other in devices)
        and re.fullmatch(r"\d+(\.\d+)*((a|b|rc|\.post|\.dev)\d+)*(\+[\w.]+)?", str(version))
    }
    return scope | ({"versions": versions} if versions else {})


def _lines(entry: dict[str, Any]) -> Iterator[str]:
    for key, value in entry.items():
        if key == "case" and isinstance(value, list):
            yield "case:"
            yield from (f"  - {_inline(case)}" for case in value)
        else:
            yield f"{key}: {_inline(value)}"


def _inline(value: object) -> str:
    style = '"' if isinstance(value, str) else None
    text = yaml.safe_dump(value, default_flow_style=True, default_style=style, sort_keys=False, width=10**6)
    return text.strip()
