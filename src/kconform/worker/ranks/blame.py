"""Naming the rank at fault when a group dies or stalls, and not a peer that only noticed."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kconform.worker.channel import KERNEL_PHASES
from kconform.worker.process import WorkerLost
from kconform.worker.ranks.placement import Placement, ranks_named

_TOP_FRAME = re.compile(r'most recent call first\):\n\s+File "(.+)", line (\d+) in (\S+)')
# A request's wait() and a device's synchronize() have no Python frame of their own.
_WAITS = re.compile(r"\.wait\(|synchronize\(")


@dataclass(eq=False)
class GroupLost(WorkerLost):
    """`who` is what `cause` is said of."""

    who: str = ""
    rank: int | None = None
    details: str = ""
    """Goes at the end of the result's message."""


@dataclass(frozen=True)
class Standing:
    """Where a rank was when time ran out. Its output ends with its stack, if it could still print."""

    phase: str
    output: str

    @cached_property
    def _frame(self) -> tuple[str, int] | None:
        frames = _TOP_FRAME.findall(self.output)
        return (frames[-1][0], int(frames[-1][1])) if frames else None

    @property
    def in_kernel(self) -> bool:
        return self.phase in KERNEL_PHASES

    @property
    def waits_for_peers(self) -> bool:
        if not self.in_kernel or not self._frame:
            return False
        file, line = self._frame
        return "/torch/distributed/" in file or bool(_WAITS.search(linecache.getline(file, line)))

    @property
    def state(self) -> str:
        if not self.in_kernel:
            return "had returned"
        if not self._frame:
            return "did not respond"
        place = f"{Path(self._frame[0]).name}:{self._frame[1]}"
        return f"waited for a peer at {place}" if self.waits_for_peers else f"was stuck at {place}"


def death(dead: Mapping[int, WorkerLost], placement: Placement, kernel_has_run: bool) -> GroupLost:
    rank, lost = next(iter(dead.items()))
    phase = lost.phase
    if phase != "starting" and not kernel_has_run:
        phase = "preparing"
    details = "".join(f"; rank {other} {each.cause} too" for other, each in dead.items() if other != rank)
    return GroupLost(False, phase, lost.cause, lost.output, placement.named(rank), rank, details)


def stall(standings: Sequence[Standing], placement: Placement, late: int, limit: float) -> GroupLost:
    """`late` is a rank whose time ran out, which may have done nothing but wait."""
    phase, cause = standings[late].phase, f"did not finish within {limit:g} s"
    if phase not in KERNEL_PHASES:
        return GroupLost(True, phase, cause, standings[late].output, placement.named(late), late)
    alike: dict[str, list[int]] = {}
    for rank, each in enumerate(standings):
        alike.setdefault(each.state, []).append(rank)
    suspects = _suspects(standings, alike.values())
    details = "; ".join(
        f"{ranks_named(ranks)} {state}"
        for state, ranks in sorted(alike.items(), key=lambda item: suspects[0] not in item[1])
    )
    shown = next((rank for rank in suspects if standings[rank].in_kernel), late)
    culprit = suspects[0] if len(suspects) == 1 else None
    who = placement.named(*suspects)
    return GroupLost(
        True, phase, cause, standings[shown].output, who, culprit, f", held up by {who}: {details}"
    )


def _suspects(standings: Sequence[Standing], alike: Iterable[list[int]]) -> list[int]:
    """Ranks stuck on their own; else one that left the rest waiting, or waits apart; else all that wait."""
    inside = [rank for rank, each in enumerate(standings) if each.in_kernel]
    if stuck := [rank for rank in inside if not standings[rank].waits_for_peers]:
        return stuck
    if len(inside) == len(standings) - 1:
        return [rank for rank in range(len(standings)) if rank not in inside]
    fewest, *others = sorted(alike, key=len)
    return fewest if len(fewest) == len(others) == 1 else inside
