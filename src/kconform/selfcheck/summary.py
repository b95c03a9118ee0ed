"""A selfcheck's scores, as tables and as JSON."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from kconform.selfcheck.rules import RULES, SUITE
from kconform.selfcheck.scores import EMPTY, TRULY_ZERO, Score

_LISTED = 20


def _rules(scores: Sequence[Score]) -> list[str]:
    return list(scores[0].alarm_counts)


def totals(scores: Sequence[Score]) -> dict[str, Any]:
    """A fault counts as caught only if it is caught in every dtype that it is planted in."""
    faults: dict[tuple[str, str], set[str]] = {}
    for score in scores:
        for fault in score.faults:
            faults.setdefault((score.op, fault.name), set(RULES)).intersection_update(fault.caught)
    return {
        "cases": sum(score.cases for score in scores),
        "faults": len(faults),
        "caught": {rule: sum(rule in rules for rules in faults.values()) for rule in _rules(scores)},
        "correct_kernels": len({(score.op, name) for score in scores for name in score.correct_kernels}),
        "correct_runs": sum(score.correct_runs for score in scores),
        "false_alarms": {rule: sum(score.alarm_counts[rule] for score in scores) for rule in _rules(scores)},
        "zeros_pass": dict(Counter(reason for score in scores for reason in score.zeros_pass.values())),
        "cpu_seconds": round(sum(score.cpu_seconds for score in scores), 1),
    }


def as_json(scores: Sequence[Score]) -> dict[str, Any]:
    return {"totals": totals(scores), "scores": [dataclasses.asdict(score) for score in scores]}


def show(scores: Sequence[Score], verbose: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(_by_op(scores))
    for heading, lines in (
        ("Cases that an all-zero output would pass", list(_zero_lines(scores, verbose))),
        ("Faults missed", list(_missed_lines(scores))),
        ("False alarms", list(_alarm_lines(scores))),
    ):
        if lines:
            shown = lines if verbose else lines[:_LISTED]
            more = [f"and {len(lines) - _LISTED} more (--verbose lists all)"] if shown != lines else []
            console.print("\n  ".join([f"\n{heading}:", *shown, *more]), soft_wrap=True)
    console.print(_by_rule(scores))


def _table(*headings: str, left: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number < left else "right", overflow="fold")
    return table


def _by_op(scores: Sequence[Score]) -> Table:
    table = _table("op", "dtype", "cases", "faults", "runs", *_rules(scores), left=2)
    table.caption = "Under each rule: faults caught / false alarms in the runs of correct kernels"
    for score in scores:
        caught = Counter(rule for fault in score.faults for rule in fault.caught)
        table.add_row(
            score.op,
            score.dtype,
            *map(str, (score.cases, len(score.faults), score.correct_runs)),
            *(f"{caught[rule]} / {score.alarm_counts[rule]}" for rule in _rules(scores)),
            style="red" if score.missed or score.false_alarms else None,
        )
    return table


def _by_rule(scores: Sequence[Score]) -> Table:
    total = totals(scores)
    table = _table(
        "rule",
        f"caught of {total['faults']:,} faults",
        f"false alarms in {total['correct_runs']:,} runs of {total['correct_kernels']:,} correct kernels",
        left=1,
    )
    for rule in _rules(scores):
        cells = (f"{total[figure][rule]:,}" for figure in ("caught", "false_alarms"))
        table.add_row(rule, *cells, style="bold" if rule == SUITE else None)
    return table


def _zero_lines(scores: Sequence[Score], verbose: bool) -> Iterator[str]:
    """A case whose true result is nothing is no weakness, so those are only counted."""
    cases = {case: reason for score in scores for case, reason in score.zeros_pass.items()}
    harmless = Counter(reason for reason in cases.values() if reason in (EMPTY, TRULY_ZERO) and not verbose)
    yield from (f"{count} where {reason}" for reason, count in harmless.items())
    yield from (f"{case}: {reason}" for case, reason in cases.items() if reason not in harmless)


def _missed_lines(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        for fault in score.missed:
            why = f"got through {fault.tried} cases" if fault.tried else "no case triggers it"
            yield f"{score.op}, {score.dtype}: {fault.name} ({why})"


def _alarm_lines(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        for alarm in score.false_alarms:
            first_line = alarm.message.partition("\n")[0]
            yield f"{alarm.case} on {alarm.kernel!r}: {first_line}"
