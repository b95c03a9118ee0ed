"""junit.xml, for a CI system's list of tests. It fails where the exit code does."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import TextIO

from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.text import one_line


def write(merged: MergedRuns, file: TextIO) -> None:
    file.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="kconform">\n')
    by_device = {number: list(rows) for number, rows in groupby(merged.rows, lambda row: row.device)}
    for number, device in enumerate(merged.devices):
        rows = by_device.get(number, [])
        name = escape(device.name)
        totals = Counter(_element(merged, row) for row in rows)
        verdict, scope = device.scope.headline, " ".join(device.scope.sentences)
        errors = device.run_errors
        file.write(
            f'<testsuite name="{name}" tests="{len(rows) + len(errors)}" failures="{totals["failure"]}"'
            f' errors="{totals["error"] + len(errors)}" skipped="{totals["skipped"]}"'
            f' time="{sum(row.seconds for row in rows):.3f}">\n'
            f'<properties><property name="verdict" value="{escape(verdict)}"/>'
            f'<property name="scope" value="{escape(scope)}"/></properties>\n'
        )
        for row in rows:
            file.write(
                f'<testcase classname="{name}.{escape(row.op)}" name="{escape(row.case)}"'
                f' time="{row.seconds:.3f}">{_outcome(merged, row)}</testcase>\n'
            )
        for test, message in errors.items():
            error = f'<error message="{escape(message)}"/>'
            file.write(f'<testcase classname="{name}" name="{test}">{error}</testcase>\n')
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _element(merged: MergedRuns, row: Row) -> str:
    if merged.is_finding(row):
        return "error" if row.status in ("error", "not_run") else "failure"
    return "" if row.status == "passed" else "skipped"


def _outcome(merged: MergedRuns, row: Row) -> str:
    remarks = "".join(f"{heading}: {text}\n" for heading, text in row.remarks())
    if not (element := _element(merged, row)):
        return remarks and f"<system-out>{escape(remarks)}</system-out>"
    message = row.headline() + (f" (known failure: {row.reason})" if row.reason else "")
    body = ""
    if element != "skipped":
        body = f"{row.headline()}\n{remarks}\nRerun: {merged.rerun_command(row)}\n{merged.rerun_needs(row)}"
    return _markup(element, row.status, message, body)


@lru_cache(1024)
def _markup(element: str, status: str, message: str, body: str) -> str:
    """Thousands of skipped cases share a few reasons."""
    attributes = f'type="{status}" message="{escape(one_line(message, 500))}"'
    return f"<{element} {attributes}>{escape(body)}</{element}>"
