"""What a selfcheck found, for one op in one dtype."""

from __future__ import annotations

from dataclasses import dataclass, field

from kconform.selfcheck.rules import RULES, SUITE

EMPTY, TRULY_ZERO, TOO_LOOSE = (
    "the result is empty",
    "the true result is zero",
    "the limits exceed the result",
)
"""Why an all-zero output would pass a case."""


@dataclass
class FaultScore:
    name: str
    report: str
    tried: int = 0
    """How many cases met its trigger before every rule had caught it."""
    caught: dict[str, str] = field(default_factory=dict)
    """Each rule that caught it, with the first case that did."""
    check: str | None = None
    """The suite's check that caught it."""


@dataclass(frozen=True)
class Alarm:
    """A correct kernel that the suite did not pass."""

    kernel: str
    case: str
    message: str


@dataclass
class Score:
    op: str
    dtype: str
    cases: int = 0
    correct_kernels: list[str] = field(default_factory=list)
    correct_runs: int = 0
    alarm_counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RULES, 0))
    """Has a key for each rule that was scored."""
    false_alarms: list[Alarm] = field(default_factory=list)
    faults: list[FaultScore] = field(default_factory=list)
    zeros_pass: dict[str, str] = field(default_factory=dict)
    """The cases that an all-zero output would pass, each with the reason."""
    cpu_seconds: float = 0.0

    @property
    def missed(self) -> list[FaultScore]:
        return [fault for fault in self.faults if SUITE not in fault.caught]
