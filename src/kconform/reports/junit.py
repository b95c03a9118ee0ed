"""junit.xml, for a CI system's list of tests. It fails where the exit code does."""

from __future__ import annotations

from collections import Counter
from html import escape
from itertools import groupby
from typing import TextIO

from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.reports.warnings import gaps
from kconform.text import one_line

_ELEMENTS = {
    "failed": "failure",
    "crashed": "failure",
    "timeout": "failure",
    "xpassed": "failure",
    "error": "error",
    "not_run": "error",
    "unsupported": "skipped",
    "xfailed": "skipped",
}


def write(merged: MergedRuns, file: TextIO) -> None:
    file.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="kconform">\n')
    by_device = {number: list(rows) for number, rows in groupby(merged.rows, lambda row: row.device)}
    for number, device in enumerate(merged.devices):
        rows = by_device.get(number, [])
        name = escape(device.name)
        totals = Counter(_ELEMENTS.get(row.status) for row in rows)
        # Where no result shows that a run is incomplete, one extra test does.
        unseen_gap = "" if device.counts["not_run"] else " ".join(gaps(device))
        file.write(
            f'<testsuite name="{name}" tests="{len(rows) + bool(unseen_gap)}" failures="{totals["failure"]}"'
            f' errors="{totals["error"] + bool(unseen_gap)}" skipped="{totals["skipped"]}"'
            f' time="{sum(row.seconds for row in rows):.3f}">\n'
        )
        for row in rows:
            file.write(
                f'<testcase classname="{name}.{escape(row.op)}" name="{escape(row.case)}"'
                f' time="{row.seconds:.3f}">{_outcome(merged, row)}</testcase>\n'
            )
        if unseen_gap:
            error = f'<error message="{escape(unseen_gap)}"/>'
            file.write(f'<testcase classname="{name}" name="run is complete">{error}</testcase>\n')
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _outcome(merged: MergedRuns, row: Row) -> str:
    if not (element := _ELEMENTS.get(row.status)):
        return ""
    message = row.headline() + (f" (known failure: {row.reason})" if row.reason else "")
    body = "" if element == "skipped" else escape(f"{message}\n\nRerun: {merged.rerun_command(row)}")
    return f'<{element} type="{row.status}" message="{escape(one_line(message, 500))}">{body}</{element}>'
