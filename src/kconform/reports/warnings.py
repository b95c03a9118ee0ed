"""What a reader must know before trusting a merged report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kconform.reports.columns import Column
from kconform.reports.merge import MergedRuns
from kconform.reports.rows import Row
from kconform.text import count, listed


def run_warnings(merged: MergedRuns) -> list[str]:
    found = [
        *replaced_references(merged.devices),
        *different_suites(merged.devices),
        *different_inputs(merged.rows),
    ]
    for number, device in enumerate(merged.devices):
        found += device.gaps
        started = [source for source in device.sources if not source.unavailable]
        if len({(source.hardware, source.software) for source in started}) > 1:
            found.append(f"{device.name}: its shards ran on different hardware or library versions.")
        if len({source.backend_hash for source in started}) > 1:
            found.append(f"{device.name}: its backend or its known failures changed between its runs.")
        if cases := merged.clashes.get(number):
            found.append(
                f"{device.name}: {count(len(cases), 'case')} ran more than once with different outcomes,"
                f" such as {cases[0]}. The worst outcome stands."
            )
    return list(dict.fromkeys(found))


def replaced_references(devices: Iterable[Column]) -> Iterator[str]:
    for device in devices:
        for op, file in device.replaced_references.items():
            yield f"{device.name}: {op} was judged against {file}, not against the standard reference."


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
