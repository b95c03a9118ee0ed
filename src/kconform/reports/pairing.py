"""Which column of a baseline goes with which new one, and what differs between the two besides results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from kconform.reports.columns import Column
from kconform.text import listed

Pair = tuple[Column | None, Column | None]
"""The old column and the new one."""


def pair_columns(old: list[Column], new: list[Column]) -> list[Pair]:
    """Match columns by the most that they share: versions change between releases, and labels may."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    keys: list[Callable[[Column], object]] = [
        lambda d: (d.first.label, d.first.backend, d.first.hardware, d.first.software, str(d.first.options)),
        lambda d: (d.first.label, d.first.backend, d.first.hardware, str(d.first.options)),
        lambda d: (d.first.label, d.first.backend, d.first.hardware),
        lambda d: (d.first.label, d.first.backend),
        lambda d: (d.first.backend, d.first.hardware),
        lambda d: d.first.label,
        lambda d: d.first.backend,
    ]
    unmatched = list(old)
    partners: dict[Column, Column] = {}
    for key in keys:
        times = Counter(map(key, unmatched))
        only = {key(device): device for device in unmatched if times[key(device)] == 1}
        partners = {device: only[key(device)] for device in new if key(device) in only} | partners
        unmatched = [device for device in unmatched if device not in partners.values()]
    return [*((partners.get(device), device) for device in new), *((device, None) for device in unmatched)]


def upgrades(old: Column | None, new: Column | None) -> Iterator[str]:
    """How the device's hardware, libraries and options differ from before."""
    if old and new:
        before, after = map(_setting, (old, new))
        moves = [
            f"{key} {before.get(key, 'none')} → {after.get(key, 'none')}"
            for key in before | after
            if before.get(key) != after.get(key)
        ]
        moves = [f"was {old.name}", *moves] if old.first.label != new.first.label else moves
        if moves and not new.unavailable:
            yield f"{new.name}: {', '.join(moves)}"
    elif only := old or new:
        yield f"{only.name}: only in the {'old' if old else 'new'} runs"


def _setting(device: Column) -> dict[str, object]:
    first = device.first
    facts = {"device": first.hardware, "kconform": first.kconform, "level": first.level}
    return {key: value for key, value in facts.items() if value} | first.settings


def other_yardsticks(old: Column, new: Column) -> Iterator[str]:
    """What may change a verdict though the kernels are the same."""
    was, now = (device.first.options.get("seed", "none") for device in (old, new))
    if was != now:
        yield f"{new.name}: the seeds differ ({was} before, {now} now), so a change may be due to the inputs."
    for op in sorted(old.replaced_references | new.replaced_references):
        was, now = (device.replaced_references.get(op, "the standard one") for device in (old, new))
        if was != now:
            yield f"{new.name}: the references of {op} differ ({was} before, {now} now)."


def other_suites(pairs: list[Pair]) -> Iterator[str]:
    was, now = (
        sorted({source.suite_hash[:12] for device in side if device for source in device.sources} - {""})
        for side in zip(*pairs, strict=True)
    )
    if was and now and was != now:
        suites = f"{listed(was)} before, {listed(now)} now"
        yield f"The runs used different suites ({suites}), so a case may not mean the same in each."
