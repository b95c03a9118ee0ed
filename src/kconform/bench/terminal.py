"""What `kconform bench` prints."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence

import click

from kconform.reports.merge import merge
from kconform.reports.speed_changes import races
from kconform.reports.timings import Measurement, duration, rate, with_unit
from kconform.results.records import Result, Run
from kconform.results.scope import finding_lines, is_finding
from kconform.results.writer import ResultsWriter
from kconform.text import clean, count

_MOST_FINDINGS, _MOST_TIMES, _MOST_REASONS = 8, 40, 3


def say(text: str, colour: str | None = None) -> None:
    # A kernel's words must not drive the terminal.
    click.secho(clean(text, len(text)).replace("→", "->"), fg=colour, file=sys.stdout)


class Terminal:
    def __init__(self, require_all: bool) -> None:
        self._require_all = require_all
        self._kinds_shown: set[tuple[object, ...]] = set()
        self._reasons: dict[str, Counter[str]] = {}

    def note(self, result: Result) -> None:
        reason = result.get("not_timed") or result["message"] * (
            result["status"] in ("unsupported", "not_run")
        )
        if reason:
            self._reasons.setdefault(result["backend"], Counter())[reason] += 1
        kind = (result["backend"], result["op"], result["status"], result["check"])
        is_new = kind not in self._kinds_shown and len(self._kinds_shown) < _MOST_FINDINGS
        if is_new and result["status"] != "not_run" and is_finding(result, self._require_all):
            self._kinds_shown.add(kind)
            say(f"{result['case']}[{result['backend']}]", "red")
            say("\n".join(finding_lines(result)))

    def summarise(self, written: Sequence[tuple[Run, ResultsWriter]]) -> None:
        merged = merge([writer.path for _, writer in written])
        for run, writer in written:
            if "unavailable" in run:
                say(f"{run['backend']} cannot start: {run['unavailable']}", "red")
                continue
            timed = {
                case: each
                for (device, case), each in merged.timings.items()
                if merged.devices[device].first.backend == run["backend"]
            }
            if timed and len(written) > 1:
                say(f"\nTimes of {run['label']}:")
            _show_times(timed)
            say(f"{run['label']}: {writer.scope.headline}", "green" if writer.scope.is_clean else "red")
            for sentence in writer.scope.sentences:
                say(f"  {sentence}")
            say(f"  Timed {count(len(timed), 'case')}.", None if timed else "yellow")
            for reason, cases in self._reasons.get(run["backend"], Counter()).most_common(_MOST_REASONS):
                say(f"  {cases:,} not timed: {reason}")
            _show_rates([each[0] for each in timed.values()])
        for race in races(merged):
            say(f"\nFrom {race.first} to {race.other}:")
            for change in race.ordered()[:_MOST_TIMES]:
                say(f"  {change.case}  {change.detail}")
            say(f"{race.headline()}.")


def _show_times(timed: dict[str, list[Measurement]]) -> None:
    for case, measurements in list(timed.items())[:_MOST_TIMES]:
        say(case)
        for each in measurements:
            parts = [
                f"{duration(each.seconds)} ({duration(each.low)} to {duration(each.high)})",
                f"host {duration(each.host_seconds)}",
                f"first call {duration(each.first_call_seconds)}",
                rate(each.byte_rate, "B/s", each.copy_rate),
                rate(each.flop_rate, "FLOP/s", each.product_rate),
            ]
            say(f"  {each.direction:8} {', '.join(filter(None, parts))}")
        if note := measurements[0].note():
            say(f"  The time {'is ' * note.startswith('without')}{note}.")
    if len(timed) > _MOST_TIMES:
        say(f"The report has the other {count(len(timed) - _MOST_TIMES, 'time')}.")


def _show_rates(measurements: Sequence[Measurement]) -> None:
    if not measurements:
        return
    copies = with_unit(max(each.copy_rate for each in measurements), "B/s")
    products = with_unit(max(each.product_rate for each in measurements), "FLOP/s")
    say(f"  Percentages compare with torch's copy here, up to {copies}, and its product, up to {products}.")
    if whole := sum(each.conversions != "excluded" for each in measurements):
        say(f"  In {count(whole, 'case')}, the time includes any conversion that the adapter does not mark.")
