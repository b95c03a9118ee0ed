"""Where a group's ranks run, as its parent sees them: on this host, or spread over several."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Protocol

from kconform.backend import GroupSettings
from kconform.worker.channel import Message, send
from kconform.worker.process import Worker
from kconform.worker.ranks.joining import Seat


class Rank(Protocol):
    """A worker in a group. Its methods are those of `Worker`."""

    connection: Connection
    """Readable when `poll` has news."""

    def start(self, request: Message, seat: Seat) -> None: ...
    def submit(self, message: Message) -> None: ...
    def release(self, go: bool) -> None: ...
    def poll(self, seconds: float) -> Message | None: ...
    def phase(self) -> tuple[str, float]: ...
    def show_stack(self) -> None: ...
    def output(self) -> str: ...
    def close(self) -> None: ...


class Host(Protocol):
    index: int
    name: str

    def new_rank(self) -> Rank: ...


class LocalRank(Worker):
    def __init__(self, store: tuple[str, int] | None = None, interface: str = "") -> None:
        """`store` and `interface` are how this host reaches the others."""
        # The group keeps the deadline: a rank killed on its own would make its peers raise.
        super().__init__(math.inf)
        self._store, self._interface = store, interface

    def start(self, request: Message, seat: Seat) -> None:
        seat = replace(seat, store=self._store, interface=self._interface)
        self.submit(request | {"seat": asdict(seat)})

    def release(self, go: bool) -> None:
        """Answers a rank that is ready for a round of calls."""
        with suppress(OSError):
            send(self.connection, {"go": go})


@dataclass(frozen=True)
class Placement:
    """Each rank's device and, in a run across hosts, each rank's host."""

    devices: Sequence[str]
    hosts: Sequence[Host] = ()
    settings: GroupSettings = field(default_factory=GroupSettings)

    def __len__(self) -> int:
        return len(self.devices)

    @property
    def spans_hosts(self) -> bool:
        return len(set(self.hosts)) > 1

    def new_rank(self, rank: int) -> Rank:
        return self.hosts[rank].new_rank() if self.spans_hosts else LocalRank()

    def seats(self, file: str) -> list[Seat]:
        """For one start of the group. On one host, its ranks meet through `file`."""
        hosts = [host.index for host in self.hosts] or [0] * len(self)
        rendezvous = f"kconform/group/{secrets.token_hex(8)}" if self.spans_hosts else file
        return [
            Seat(rank, len(self), hosts[:rank].count(host), hosts.count(host), rendezvous)
            for rank, host in enumerate(hosts)
        ]

    def named(self, *ranks: int) -> str:
        """Such as "rank 2 of 3", or across hosts "rank 2 of 3 (host 1, node-b)"."""
        hosts = dict.fromkeys(self.hosts[rank] for rank in sorted(ranks) if self.hosts)
        where = "; ".join(f"host {host.index}, {host.name}" for host in hosts)
        return f"{ranks_named(ranks)} of {len(self)}" + (f" ({where})" if where else "")


def ranks_named(ranks: Iterable[int]) -> str:
    *others, last = map(str, sorted(ranks))
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"
