"""The process on each further host, which starts ranks there and passes their messages on.

What it runs comes from its own command line and its own files. The link only chooses among that: it
names a backend, a seat in a group, or a case's id.
"""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import wait

from kconform.worker.channel import Message
from kconform.worker.hosts.link import HostLost, Inbox, Link
from kconform.worker.hosts.meeting import interface_of
from kconform.worker.process import POLL_SECONDS, WorkerLost
from kconform.worker.ranks.joining import Seat
from kconform.worker.ranks.placement import LocalRank


@dataclass
class Offer:
    """All that the first host can have done here."""

    description: Message
    starts: dict[str, list[Message]] = field(default_factory=dict)
    """For each backend, the request that starts a worker on each device."""
    cases: dict[str, Message] = field(default_factory=dict)


class Agent:
    def __init__(self, link: Link, silence: float, store: tuple[str, int]) -> None:
        self._link, self._store = link, store
        self._inbox = Inbox()
        self._ranks: dict[int, LocalRank] = {}
        link.listen(silence, self._inbox.put)

    def serve(self, offer: Offer) -> int:
        """Gives the run's exit code, or raises HostLost. The link stays open until this process ends."""
        try:
            while True:
                ranks = [rank.connection for rank in self._ranks.values()]
                wait([self._inbox.connection, *ranks], POLL_SECONDS)
                self._pass_on_news()
                if (request := self._inbox.take()) is None:
                    continue
                if not request:
                    raise HostLost(f"host 0 was lost: {self._link.cause}")
                try:
                    if request["do"] == "finish":
                        return int(request["exit_code"])
                    self._obey(request, offer)
                except (LookupError, TypeError, ValueError):
                    raise HostLost("host 0 asked for something that this command does not cover") from None
        finally:
            for rank in self._ranks.values():
                rank.close()

    def _pass_on_news(self) -> None:
        for number, rank in list(self._ranks.items()):
            try:
                if message := rank.poll(0):
                    self._link.send({"worker": number, "clock": time.monotonic(), "message": message})
            except WorkerLost as lost:
                del self._ranks[number]
                self._link.send({"worker": number, "clock": time.monotonic(), "lost": asdict(lost)})

    def _obey(self, request: Message, offer: Offer) -> None:
        # Requests may still come for a rank that has died.
        rank = self._ranks.get(request.get("worker", -1))
        match request["do"]:
            case "describe":
                self._link.send({"answer": offer.description})
            case "start" if not rank:
                self._start(int(request["worker"]), offer.starts[request["backend"]], request["seat"])
            case "run":
                case = offer.cases[request["case"]]
                if rank:
                    rank.submit({"do": "run", "case": case})
            case "probe":
                if rank:
                    rank.submit({"do": "probe"})
            case "release":
                if rank:
                    rank.release(bool(request["go"]))
            case "phase" | "output" | "show_stack" as question:
                self._link.send({"answer": getattr(rank, question)() if rank else None})
            case "close":
                if rank:
                    self._ranks.pop(request["worker"]).close()
            case other:
                raise ValueError(other)

    def _start(self, number: int, starts: list[Message], asked: Message) -> None:
        rank, size, local_rank, local_size = (
            int(asked[name]) for name in ("rank", "size", "local_rank", "local_size")
        )
        start = starts[local_rank]
        self._ranks[number] = LocalRank(self._store, interface_of(self._link))
        self._ranks[number].start(start, Seat(rank, size, local_rank, local_size, str(asked["rendezvous"])))
