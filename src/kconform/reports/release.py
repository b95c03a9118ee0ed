"""The first screen: may this ship, and for each device, why not."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kconform.reports.changes import KINDS, Changes
from kconform.reports.columns import Column
from kconform.reports.failure_groups import FailureGroup
from kconform.reports.rows import Row
from kconform.reports.statuses import BADGES, Badge
from kconform.text import count, listed, one_line

_CHECK_NAMES = {
    "raised": "Exceptions",
    "signature": "Wrong shape or dtype",
    "values": "Wrong values",
    "gradients": "Wrong gradients",
    "intact": "Changed inputs",
    "bounds": "Writes out of bounds",
    "repeat": "Wrong second call",
    "fallback": "Fallback",
}
_STATUS_NAMES = {
    "crashed": "Crashes",
    "timeout": "Timeouts",
    "error": "Harness errors",
    "xpassed": "Unexpected passes",
    "xfailed": "Known failures",
    "unsupported": "Unsupported",
    "passed": "Forward only",
}
FEW_DEVICES = 4
"""Up to so many, each finding has a line of its own."""


class Answer(NamedTuple):
    look: Badge
    caveat: str = ""


class Remark(NamedTuple):
    """Something that stops a release, or that limits what a verdict is worth."""

    name: str
    detail: str = ""
    tone: str = "none"
    cases: int = 0
    filters: Mapping[str, str] = {}
    """Those that list just these cases of the device."""


class DeviceRow(NamedTuple):
    device: Column
    remarks: list[Remark]
    change: tuple[Badge, int] | None
    """The gravest kind of change since the baseline, and its number of cases."""

    @property
    def is_long(self) -> bool:
        return sum(len(remark.name + remark.detail) for remark in self.remarks) > 60


def answer(devices: Sequence[Column], changes: Changes | None, warnings: Sequence[str]) -> Answer:
    if any(map(_is_blocked, devices)):
        return Answer(Badge("Not ready to ship", "✕", "bad"))
    doubts = {
        "the changes since the baseline": changes and changes.tone != "good",
        "the lack of a pass that proves something": not all(device.scope.is_clean for device in devices),
        "the claim that is not decided": any(
            device.profile and not device.profile.holds for device in devices
        ),
        "the emulated hardware": any(device.emulation for device in devices),
        "the warnings": warnings,
    }
    if named := [name for name, applies in doubts.items() if applies]:
        return Answer(Badge("Review before shipping", "!", "warn"), f"Look at {listed(named)}.")
    if all(device.profile for device in devices):
        return Answer(Badge("Ready to ship", "✓", "good"))
    whole = all(device.verdict.tone == "good" and not device.narrowing for device in devices)
    return Answer(Badge("Ready to ship, as far as tested", *(("✓", "good") if whole else ("◐", "part"))))


def device_rows(
    devices: Sequence[Column],
    groups: Sequence[FailureGroup],
    required: Sequence[tuple[str, list[Row]]],
    changes: Changes | None,
) -> list[DeviceRow]:
    """Worst first."""
    ops: defaultdict[int, defaultdict[tuple[str, str], Counter[str]]]
    ops = defaultdict(lambda: defaultdict(Counter))
    for rows in [*(group.rows for group in groups if not group.known), *(rows for _, rows in required)]:
        row = rows[0]
        ops[row.device][row.status, row.check if row.status == "failed" else ""][row.op] += len(rows)
    changed = Counter(
        (change.device, kind) for kind in KINDS for change in (changes.by_kind[kind] if changes else ())
    )
    lines = [
        DeviceRow(
            device,
            list(_obstacles(device, ops[number], 8 if len(devices) <= FEW_DEVICES else 3))
            or list(_limits(device)),
            next(((look, n) for kind, look in KINDS.items() if (n := changed[device.name, kind])), None),
        )
        for number, device in enumerate(devices)
    ]
    return sorted(lines, key=lambda line: (not _is_blocked(line.device), -_findings(line.device)))


def _is_blocked(device: Column) -> bool:
    return bool(device.scope.exit_code or (device.profile and device.profile.holds is False))


def _findings(device: Column) -> int:
    return device.scope.findings - device.scope.statuses["not_run"]


def _obstacles(
    device: Column, findings: dict[tuple[str, str], Counter[str]], ops_named: int
) -> Iterator[Remark]:
    if device.unavailable:
        yield Remark("", one_line(device.unavailable, 400), "gap")
    # Crashes and timeouts come first, however few they are.
    ranks = list(_STATUS_NAMES)
    ranks.insert(ranks.index("error"), "failed")
    for (status, check), ops in sorted(findings.items(), key=lambda x: (ranks.index(x[0][0]), -x[1].total())):
        name = _STATUS_NAMES.get(status) or _CHECK_NAMES.get(check) or f"Failed {check}".strip()
        where = listed([op for op, _ in ops.most_common()], limit=ops_named)
        filters = {"status": status, "check": check, "flags": "forward_only" if status == "passed" else ""}
        tone = "bad" if BADGES[status].tone == "bad" else "warn"
        yield Remark(name, f"in {where}", tone, ops.total(), {key: v for key, v in filters.items() if v})
    for gap in () if device.unavailable else device.gaps:
        yield Remark("Incomplete:", gap.removeprefix(f"{device.name}: ").removesuffix("."), "gap")
    # Findings and gaps already say why a claim fails.
    if device.profile and not device.profile.holds and not (findings or device.gaps):
        yield Remark(
            f"{device.profile.name}:", device.profile.reason, "bad" if _is_blocked(device) else "gap"
        )


def _limits(device: Column) -> Iterator[Remark]:
    scope = device.scope
    if scope.replaced_references:
        yield Remark("Private reference", f"for {listed(scope.replaced_references, limit=3)}", "warn")
    if device.narrowing:
        yield Remark("Selected:", device.narrowing)
    for name, cases, filters in (
        ("Known failures", device.counts["xfailed"], {"status": "xfailed"}),
        ("Unsupported", device.counts["unsupported"], {"status": "unsupported"}),
        ("Forward only", device.flags["forward_only"], {"flags": "forward_only"}),
    ):
        if cases:
            yield Remark(name, cases=cases, filters=filters)
    if scope.weak_passes and not scope.is_clean:
        yield Remark("", f"{count(scope.weak_passes, 'case')} would pass with an empty or all-zero result")
