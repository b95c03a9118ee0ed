"""Writes every report of a set of merged runs."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from kconform.reports import has_pytest_html, junit, page, spreadsheet
from kconform.reports.changes import Changes
from kconform.reports.merge import MergedRuns
from kconform.reports.rendering import templates
from kconform.results.files import replacing


def warm_up() -> None:
    for name in templates.list_templates(extensions=["j2"]):
        templates.get_template(name)
    if has_pytest_html():
        import_module("kconform.reports.pytest_page")


def write_all(merged: MergedRuns, out: Path, changes: Changes | None = None) -> Path:
    index = out / "index.html"
    with replacing(index) as html, replacing(out / "summary.md") as summary:
        page.write(merged, html, summary, changes)
    with replacing(out / "results.csv") as file:
        spreadsheet.write(merged, file)
    with replacing(out / "junit.xml") as file:
        junit.write(merged, file)
    if has_pytest_html():
        from kconform.reports import pytest_page

        with replacing(out / "pytest.html") as file:
            pytest_page.write(merged, file)
    elif (earlier := out / "pytest.html").is_file():
        # It would contradict the other pages.
        earlier.unlink()
    return index
