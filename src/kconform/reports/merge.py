"""Merges results files into one table, with one row for each case and device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kconform.errors import InputError, Place, quoted
from kconform.reports.columns import Column, ResultsFile, sort_into_columns
from kconform.reports.failure_details import FailureDetails
from kconform.reports.rows import CaseSummary, Row, case_of, row_of
from kconform.reports.statuses import SEVERITY
from kconform.results.store import read_results


@dataclass
class MergedRuns:
    devices: list[Column]
    sources: list[ResultsFile]
    cases: dict[str, CaseSummary]
    rows: list[Row]
    """By device, op and the order in which the cases ran."""
    table: pd.DataFrame
    """The same rows in the same order. Its index is the key to `details`."""
    details: FailureDetails
    clashes: dict[int, list[str]]
    """For each device, the cases that it ran more than once with different outcomes."""

    def rerun_command(self, row: Row) -> str:
        return self.sources[row.source].rerun_command(row.case)


def merge(files: Sequence[Path]) -> MergedRuns:
    distinct = {file.resolve(): file for file in files}
    devices = sort_into_columns([ResultsFile(file) for file in distinct.values()])
    sources: list[ResultsFile] = []
    rows: list[Row] = []
    cases: dict[str, CaseSummary] = {}
    details = FailureDetails()
    for number, device in enumerate(devices):
        for source in device.sources:
            start = len(rows)
            _read(source.path, number, len(sources), rows, cases, details)
            source.finished = len({row.case for row in rows[start:] if row.status != "not_run"})
            sources.append(source)

    table = pd.DataFrame(rows, columns=list(Row._fields))
    repeated = table[table.duplicated(["device", "case"], keep=False)]
    clashes: dict[int, list[str]] = {}
    if len(repeated):
        clashes = _clashes(repeated)
        by_severity = repeated.sort_values("status", key=lambda status: status.map(SEVERITY), kind="stable")
        table = table.drop(by_severity.index[by_severity.duplicated(["device", "case"])])
    table = table.sort_values(["device", "op"], kind="stable")
    rows = [rows[key] for key in table.index.tolist()]

    for (number, status, flags), times in Counter(
        (row.device, row.status, row.flags) for row in rows
    ).items():
        devices[number].counts[status] += times
        devices[number].flags.update(dict.fromkeys(flags.split(), times))
    return MergedRuns(devices, sources, cases, rows, table, details, clashes)


def _read(
    path: Path,
    device: int,
    source: int,
    rows: list[Row],
    cases: dict[str, CaseSummary],
    details: FailureDetails,
) -> None:
    for result in read_results(path):
        try:
            row = row_of(result, device, source)
            if row.case not in cases:
                cases[row.case] = case_of(result)
            if row.status != "passed":
                details.offer(len(rows), (device, row.op, row.status, row.check), result)
        except (TypeError, ValueError, AttributeError, KeyError, OverflowError) as error:
            cause = f"the result of case {quoted(result['case'])} is malformed: {error!r}"
            raise InputError(cause, Place(path)) from None
        rows.append(row)


def _clashes(repeated: pd.DataFrame) -> dict[int, list[str]]:
    outcomes = repeated[repeated["status"] != "not_run"].drop_duplicates(["device", "case", "status"])
    clashing = outcomes[outcomes.duplicated(["device", "case"])].drop_duplicates(["device", "case"])
    clashes: dict[int, list[str]] = {}
    for device, case in zip(clashing["device"], clashing["case"], strict=True):
        clashes.setdefault(device, []).append(case)
    return clashes
