"""Merges results files into one table, with one row for each case and device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from sys import intern

import pandas as pd

from kconform.errors import InputError, Place, quoted
from kconform.reports.columns import Column, sort_into_columns
from kconform.reports.failure_details import FailureDetails
from kconform.reports.rerun_needs import rerun_needs
from kconform.reports.results_file import ResultsFile
from kconform.reports.rows import CaseSummary, Row, case_of, row_of
from kconform.reports.statuses import SEVERITY
from kconform.reports.timings import Measurement, measurements_of
from kconform.results.consistency import contradiction
from kconform.results.records import FINDINGS
from kconform.results.scope import is_finding
from kconform.results.store import MALFORMED, read_results
from kconform.text import clean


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
    timings: dict[tuple[int, str], list[Measurement]]
    """By device and case: the forward, and then any backward."""
    not_timed: dict[tuple[int, str], str]
    """Why `kconform bench` did not time a case that passed."""

    def rerun_command(self, row: Row) -> str:
        return self.sources[row.source].rerun_command(row.case)

    def rerun_needs(self, row: Row) -> str:
        return rerun_needs(self.sources[row.source], row, self.cases[row.case])

    def is_finding(self, row: Row) -> bool:
        if not self.devices[row.device].scope.require_all:
            return row.status in FINDINGS
        return is_finding(row.as_result(), require_all=True)


def merge(files: Sequence[Path], require_all: bool = False) -> MergedRuns:
    distinct = {file.resolve(): file for file in files}
    devices = sort_into_columns([ResultsFile(file) for file in distinct.values()])
    sources: list[ResultsFile] = []
    rows: list[Row] = []
    cases: dict[str, CaseSummary] = {}
    details = FailureDetails()
    timed: dict[int, list[Measurement] | str] = {}
    for number, device in enumerate(devices):
        for source in device.sources:
            start = len(rows)
            _read(source, number, len(sources), rows, cases, details, timed)
            source.ops.update(row.op for row in rows[start:])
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

    by_device = {number: list(own) for number, own in groupby(rows, attrgetter("device"))}
    for number, device in enumerate(devices):
        device.tally(by_device.get(number, []), require_all)
    merged = MergedRuns(devices, sources, cases, rows, table, details, clashes, {}, {})
    for key, row in zip(table.index, rows, strict=True) if timed else ():
        if isinstance(found := timed.get(key), str):
            merged.not_timed[row.device, row.case] = found
        elif found:
            merged.timings[row.device, row.case] = found
    return merged


def _read(
    file: ResultsFile,
    device: int,
    source: int,
    rows: list[Row],
    cases: dict[str, CaseSummary],
    details: FailureDetails,
    timed: dict[int, list[Measurement] | str],
) -> None:
    for result in read_results(file.path):
        file.cases[intern(result["case"])] += 1
        try:
            if cause := contradiction(result):
                file.contradicted.append(result["case"])
                message = f"the results file gives the status {result['status']}, but {cause}"
                result.update({"status": "error", "message": message})
            row = row_of(result, device, source)
            if row.case not in cases:
                cases[row.case] = case_of(result)
            if result.get("timing"):
                timed[len(rows)] = measurements_of(result["timing"])
            elif "not_timed" in result:
                timed[len(rows)] = clean(result["not_timed"])
            if row.status != "passed":
                details.offer(len(rows), (device, row.op, row.status, row.check), result)
        except MALFORMED as error:
            cause = f"the result of case {quoted(result['case'])} is malformed: {error!r}"
            raise InputError(cause, Place(file.path)) from None
        rows.append(row)


def _clashes(repeated: pd.DataFrame) -> dict[int, list[str]]:
    outcomes = repeated[repeated["status"] != "not_run"].drop_duplicates(["device", "case", "status"])
    clashing = outcomes[outcomes.duplicated(["device", "case"])].drop_duplicates(["device", "case"])
    clashes: dict[int, list[str]] = {}
    for device, case in zip(clashing["device"], clashing["case"], strict=True):
        clashes.setdefault(device, []).append(case)
    return clashes
