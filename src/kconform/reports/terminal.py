"""What `kconform report` and `kconform diff` print."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import click

from kconform.reports import NO_PYTEST_PAGE, has_pytest_html
from kconform.reports.changes import KINDS, Changes
from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.warnings import run_warnings
from kconform.text import clean, count, one_line

_COLOURS = {"bad": "red", "warn": "yellow", "gap": "yellow", "known": "magenta", "good": "green"}
_GROUPS_SHOWN = 20
_CASES_SHOWN = 5


def _say(text: str, tone: str = "", *, bold: bool = False) -> None:
    line = " ".join(text.replace("→", "->").splitlines())
    click.secho(line, fg=_COLOURS.get(tone), bold=bold or None)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _say(f"Warning: {warning}", "warn")


def _show_verdicts(devices: Iterable[Column]) -> None:
    for device in devices:
        _say(f"{device.name}: {device.scope.headline}", device.verdict.tone, bold=True)
        for sentence in device.scope.sentences:
            _say(f"  {sentence}")


def show_report(merged: MergedRuns, changes: Changes | None, index: Path) -> None:
    _show_verdicts(merged.devices)
    _warn(dict.fromkeys([*run_warnings(merged), *(changes.warnings if changes else ())]))
    if changes:
        _say(changes.verdict(" since the baseline"), "bad" if changes.regressed else "good")
    if not has_pytest_html():
        _say(NO_PYTEST_PAGE, "warn")
    _say(f"Report: {clean(index)}")


def show_changes(changes: Changes) -> None:
    _show_verdicts(changes.new_devices)
    for line in changes.upgrades():
        _say(line)
    _warn(changes.warnings)
    for kind, look in KINDS.items():
        if groups := changes.grouped(kind):
            _say(f"{look.word}: {len(changes.by_kind[kind]):,}", look.tone, bold=True)
        for group in groups[:_GROUPS_SHOWN]:
            _say(f"  {group[0].op} on {group[0].device}: {group[0].what} ({count(len(group), 'case')})")
            shown = [] if kind == "gained" else group[:_CASES_SHOWN]
            for change in shown:
                _say(f"    {change.case}  {one_line(change.detail, 120)}".rstrip())
            if 0 < len(shown) < len(group):
                _say(f"    and {len(group) - len(shown):,} more")
        if len(groups) > _GROUPS_SHOWN:
            _say(f"  and {count(len(groups) - _GROUPS_SHOWN, 'smaller group')}")
    if changes.still_failing:
        _say(f"Still failing: {changes.still_failing:,}")
    _say(changes.verdict(), "bad" if changes.regressed else "good", bold=True)
