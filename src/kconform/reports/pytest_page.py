"""pytest.html, made by replaying the results to pytest-html in a pytest session of their own.

The live run cannot feed it: its memory would grow with each case, and a crash would lose the page.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from html import escape
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TextIO

import pytest

from kconform.reports.merge import MergedRuns
from kconform.reports.rows import FIGURES, Row, pairs
from kconform.reports.statuses import FLAGS, SEVERITY
from kconform.reports.warnings import run_warnings
from kconform.text import figure

# pytest-html draws every row at once, so a huge report lists its gravest results and only counts the rest.
ALL_ROWS_UP_TO = 20_000
GRAVEST_ROWS = 5000

_PLUGINS = [import_module(name) for name in ("pytest_metadata.plugin", "pytest_html.plugin")]
_COUNTED_AS = {"crashed": "failed", "timeout": "failed", "unsupported": "skipped", "not_run": "error"}
_NOT_FAILED = ("passed", "skipped", "xfailed")
# Built-in plugins that print, write, or change the state of the process.
_UNWANTED = (
    "cacheprovider capture debugging doctest faulthandler junitxml legacypath logging pastebin stepwise"
    " subtests terminal terminalprogress threadexception tmpdir unittest unraisableexception warnings"
)


def write(merged: MergedRuns, file: TextIO) -> None:
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DEBUG"):
            patch.delenv(name, raising=False)
        page = Path(folder, "pytest.html")
        arguments = [f"--html={page}", "--self-contained-html", "--noconftest", "--assert=plain"]
        arguments += [
            "-c",
            os.devnull,
            f"--rootdir={folder}",
            *(f"-pno:{name}" for name in _UNWANTED.split()),
        ]
        code = pytest.main(arguments, [*_PLUGINS, _Replay(merged)])
        if code == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise RuntimeError(f"pytest-html could not make its page: pytest ended with {code!r}")
        with page.open(encoding="utf-8") as made:
            shutil.copyfileobj(made, file)


class _Replay:
    """pytest-html escapes logs, but not ids, cells, summaries or metadata: those are escaped here."""

    def __init__(self, merged: MergedRuns) -> None:
        self._merged = merged
        self._listed, self._unlisted = merged.rows, merged.rows[:0]
        if len(merged.rows) > ALL_ROWS_UP_TO:
            rows = sorted(merged.rows, key=lambda row: (not merged.is_finding(row), SEVERITY[row.status]))
            self._listed, self._unlisted = rows[:GRAVEST_ROWS], rows[GRAVEST_ROWS:]

    def pytest_metadata(self, metadata: dict[str, str]) -> None:
        metadata.clear()
        for device in self._merged.devices:
            first = device.first
            facts = [first.hardware, pairs(first.versions, " "), *first.emulation, *first.patches]
            metadata[escape(device.name)] = escape("; ".join(filter(None, facts)))

    def pytest_html_report_title(self, report: Any) -> None:
        report.title = "kconform results"
        for row in self._unlisted:
            report.outcomes = self._kind(row)  # Assigning adds one to that count.

    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        lines = [
            " ".join([f"{d.name}: {d.scope.headline}.", *d.scope.sentences]) for d in self._merged.devices
        ]
        lines += run_warnings(self._merged)
        if self._unlisted:
            lines.append(f"All results are counted, but only the gravest {GRAVEST_ROWS:,} are listed.")
        prefix += [f"<p>{escape(line)}</p>" for line in lines]
        prefix.append('<p>The full report is <a href="index.html">index.html</a>.</p>')

    def pytest_html_results_table_header(self, cells: list[str]) -> None:
        cells[3:] = [f"<th>{title}</th>" for title in ("Status", *FIGURES.values())]

    def pytest_html_results_table_row(self, report: Any, cells: list[str]) -> None:
        if report.when == "teardown":
            cells.clear()
            return
        row: Row = report.row
        cells[1] = f'<td class="col-testId">{escape(self._test_id(row))}</td>'
        status = f"{row.status} ({row.check})" if row.check else row.status
        cells[3:] = [
            f"<td>{escape(status)}</td>",
            *(f"<td>{figure(getattr(row, key))}</td>" for key in FIGURES),
        ]

    def pytest_collection(self) -> bool:
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        log = session.config.hook.pytest_runtest_logreport
        for row in self._listed:
            report = self._report(row)
            log(report=report)
            log(report=pytest.TestReport(report.nodeid, report.location, {}, "passed", None, "teardown"))
        # The page would give the time that this replay took as that of the tests.
        for plugin in session.config.pluginmanager.get_plugins():
            if "_suite_start_time" in getattr(plugin, "__dict__", ()):
                vars(plugin)["_suite_start_time"] -= sum(row.seconds for row in self._merged.rows)
        return True

    def _test_id(self, row: Row) -> str:
        return f"{self._merged.devices[row.device].name}::{row.case}"

    def _kind(self, row: Row) -> str:
        kind = _COUNTED_AS.get(row.status, row.status)
        return "failed" if kind in _NOT_FAILED and self._merged.is_finding(row) else kind

    def _report(self, row: Row) -> pytest.TestReport:
        kind = self._kind(row)
        outcome: Literal["passed", "failed", "skipped"] = "failed"
        if kind in _NOT_FAILED:
            outcome = "passed" if kind == "passed" else "skipped"
        lines = [row.headline(), *map(": ".join, row.remarks()), row.metrics_text()]
        lines += [FLAGS[flag] for flag in row.flags.split()]
        if outcome == "failed":
            lines.append(f"Rerun: {self._merged.rerun_command(row)}")
        name = escape(self._test_id(row))
        report = pytest.TestReport(
            name,
            (name, None, name),
            {},
            outcome,
            None,
            "setup" if kind == "error" else "call",
            sections=[(row.function or row.op, "\n".join(filter(None, lines)))],
            duration=row.seconds,
            row=row,
        )
        if kind in ("xfailed", "xpassed"):
            report.wasxfail = row.reason
        return report
