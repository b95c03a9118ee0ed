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
        if profile := device.profile:
            _say(f"  Its claim: {profile.words}{': ' if profile.reason else ''}{profile.reason}")


def show_report(merged: MergedRuns, changes: Changes | None, index: Path) -> None:
    _show_verdicts(merged.devices)
    _warn(dict.fromkeys([*run_warnings(merged), *(changes.warnings if changes else ())]))
    if changes:
        _say(f"Baseline: {changes.old.name} ({changes.old.description()})")
        if counts := [
            f"{KINDS[kind].word}: {len(each):,}." for kind, each in changes.by_kind.items() if each
        ]:
            _say(f"  {' '.join(counts)}")
        _say(changes.verdict(" since the baseline"), changes.tone)
    if not has_pytest_html():
        _say(NO_PYTEST_PAGE, "warn")
    _say(f"Report: {clean(index)}")


def show_changes(changes: Changes, page: Path | None) -> None:
    for title, side in changes.sides.items():
        _say(f"{title}: {side.name} ({side.description()})")
    _show_verdicts(changes.new.devices)
    for line in changes.upgrades():
        _say(line)
    _warn(changes.warnings)
    shown = sum(_show_kind(changes, kind) for kind in KINDS)
    if changes.still_failing:
        _say(f"Still failing: {changes.still_failing:,}")
    if shown < sum(map(len, changes.by_kind.values())):
        _say(
            f"Every case is listed in {clean(page)}" if page else "To list every case, add: --html diff.html"
        )
    _say(changes.verdict(), changes.tone, bold=True)


def _show_kind(changes: Changes, kind: str) -> int:
    """Gives the number of cases that it named."""
    look, named = KINDS[kind], 0
    if groups := changes.grouped(kind):
        _say(f"{look.word}: {len(changes.by_kind[kind]):,}", look.tone, bold=True)
    for group in groups[:_GROUPS_SHOWN]:
        _say(f"  {group[0].op} on {group[0].device}: {group[0].what} ({count(len(group), 'case')})")
        is_routine = kind in ("gained", "retired") and not group[0].detail
        shown = [] if is_routine else group[:_CASES_SHOWN]
        for change in shown:
            # A command must stay whole.
            line = change.detail if kind == "retired" else f"{change.case}  {one_line(change.detail, 120)}"
            _say(f"    {line}".rstrip())
        if 0 < len(shown) < len(group):
            _say(f"    and {len(group) - len(shown):,} more")
        named += len(shown)
    if len(groups) > _GROUPS_SHOWN:
        _say(f"  and {count(len(groups) - _GROUPS_SHOWN, 'further group')}")
    return named
