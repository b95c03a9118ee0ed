"""What a reader must know before trusting a merged report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.text import count, listed, one_line


def run_warnings(merged: MergedRuns) -> list[str]:
    found = [*different_suites(merged.devices), *different_inputs(merged.rows)]
    for number, device in enumerate(merged.devices):
        found += gaps(device)
        if (
            len({(source.hardware, source.software) for source in device.sources if not source.unavailable})
            > 1
        ):
            found.append(f"{device.name}: its shards ran on different hardware or library versions.")
        if cases := merged.clashes.get(number):
            found.append(
                f"{device.name}: {count(len(cases), 'case')} ran more than once with different outcomes,"
                f" such as {cases[0]}. The worst outcome stands."
            )
    return list(dict.fromkeys(found))


def gaps(device: Column) -> Iterator[str]:
    if device.unavailable:
        yield f"{device.name} could not start: {one_line(device.unavailable, 400)}"
    elif shards := device.missing_shards():
        missing = f"shard {shards[0]} is" if len(shards) == 1 else f"shards {listed(shards)} are"
        yield f"{device.name}: {missing} missing."
    for source in (short := device.cut_short()):
        yield (
            f"{device.name}: the run in {source.title} was cut short, after {source.finished:,}"
            f" of {count(source.planned, 'case')}."
        )
    if device.counts["not_run"] and not short and not device.unavailable:
        yield f"{device.name}: the run was cut short, with {count(device.counts['not_run'], 'case')} not run."


def different_suites(devices: Iterable[Column]) -> Iterator[str]:
    users: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for device in devices:
        for source in device.sources:
            if source.suite_hash:
                users[source.suite_hash][device.name] = None
    if len(users) > 1:
        suites = "; ".join(f"{suite[:12]} on {listed(list(names))}" for suite, names in users.items())
        yield f"The runs used different suites ({suites}), so a case may not mean the same in each."


def different_inputs(rows: Iterable[Row]) -> Iterator[str]:
    # The hash covers the upstream gradients too, which a forward-only kernel is not given.
    first: dict[tuple[str, bool], str] = {}
    differing = {
        row.case
        for row in rows
        if row.inputs_hash
        and first.setdefault((row.case, "forward_only" in row.flags), row.inputs_hash) != row.inputs_hash
    }
    if differing:
        yield (
            f"The runs used different inputs for {count(len(differing), 'case')}, such as {min(differing)},"
            " so their figures cannot be compared."
        )
