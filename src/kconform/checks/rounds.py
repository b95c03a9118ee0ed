"""What one judged call of a kernel gave."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from kconform.checks.copies import Results
from kconform.checks.signature import Finding
from kconform.raw import same_bits
from kconform.results.records import Check, FailedCheck


@dataclass
class Round:
    parts: list[tuple[str, Results]] = field(default_factory=list)
    """The results to judge, each with a prefix for its messages."""
    failed: list[FailedCheck] = field(default_factory=list)
    declined: str | None = None

    def add(self, findings: Iterable[Finding]) -> None:
        self.failed += [{"check": each.check, "message": each.message} for each in findings]

    @property
    def checks(self) -> set[Check]:
        return {each["check"] for each in self.failed}

    @property
    def is_clean(self) -> bool:
        return not self.failed and not self.declined

    def same_as(self, other: Round, names: Iterable[str] = ()) -> bool:
        pairs = zip(self.parts, other.parts, strict=False)
        return len(self.parts) == len(other.parts) and all(same_results(a[1], b[1], names) for a, b in pairs)


def same_results(first: Results, second: Results, names: Iterable[str] = ()) -> bool:
    """Bit for bit, in those results or else in all."""
    pairs = ((first.get(name), second.get(name)) for name in names or {*first, *second})
    return all(
        one is other if one is None or other is None else same_bits(one, other) for one, other in pairs
    )
