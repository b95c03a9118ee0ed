"""The first host's side: handles on the hosts, and on the ranks that their agents run."""

from __future__ import annotations

import itertools
import queue
import socket
import time
from typing import Any

from kconform.worker.channel import Message
from kconform.worker.hosts.link import HostLost, Inbox, Link
from kconform.worker.hosts.meeting import call_agent, interface_of, open_store
from kconform.worker.hosts.torchrun import Job
from kconform.worker.process import WorkerLost, time_limit
from kconform.worker.ranks.joining import Seat
from kconform.worker.ranks.placement import LocalRank

# The silence after which a host is lost is --timeout, kept within these.
_LEAST_SILENCE, _MOST_SILENCE = 10.0, 30.0


class FirstHost:
    index = 0

    def __init__(self, job: Job, timeout: float) -> None:
        self.name = socket.gethostname()
        self.others: list[RemoteHost] = []
        self.loss = ""
        """What the cases across ranks are told, once a host has been lost."""
        self._job, self._timeout = job, timeout
        self._silence = min(max(timeout, _LEAST_SILENCE), _MOST_SILENCE)

    def meet(self) -> None:
        # Kept, since this process may be what serves it.
        self._store = open_store(self._job)
        for index in range(1, self._job.hosts):
            link, name = call_agent(self._store, index, time_limit("starting", self._timeout), self._silence)
            self.others.append(RemoteHost(index, name, link, self._silence))

    def new_rank(self) -> LocalRank:
        return LocalRank(self._job.store, interface_of(self.others[0].link))

    def finish(self, exit_code: int) -> None:
        for host in self.others:
            host.link.send({"do": "finish", "exit_code": exit_code})
        for host in self.others:
            # Agents end first: their torchrun needs the store, which ends with this host's.
            host.link.ended.wait(self._silence)
            host.link.close()


class RemoteHost:
    def __init__(self, index: int, name: str, link: Link, silence: float) -> None:
        self.index, self.name, self.link = index, name, link
        self.backends: Message = {}
        """What its agent has said of each backend there."""
        self.inboxes: dict[int, Inbox] = {}
        self._numbers = itertools.count()
        self._answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
        link.listen(silence, self._deliver)

    def __str__(self) -> str:
        return f"host {self.index} ({self.name})"

    def new_rank(self) -> RemoteRank:
        return RemoteRank(self, next(self._numbers))

    def ask(self, request: Message) -> Any:
        self.require_alive()
        self.link.send(request)
        if not (reply := self._answers.get()):
            self.require_alive()
        return reply["answer"]

    def require_alive(self) -> None:
        if self.link.ended.is_set():
            raise HostLost(f"{self} was lost: {self.link.cause}")

    def _deliver(self, message: Message) -> None:
        if not message or "answer" in message:
            self._answers.put(message)
        elif inbox := self.inboxes.get(message["worker"]):
            # Hosts' clocks differ, so a time travels as an age.
            inbox.put(message | {"clock_offset": time.monotonic() - message["clock"]})


class RemoteRank:
    """Raises HostLost where a local rank would wait for ever."""

    def __init__(self, host: RemoteHost, number: int) -> None:
        self._host, self._number = host, number
        self._inbox = host.inboxes[number] = Inbox()
        self.connection = self._inbox.connection

    def start(self, request: Message, seat: Seat) -> None:
        self._tell("start", backend=request["backend"], seat=vars(seat))

    def submit(self, message: Message) -> None:
        self._tell(message["do"], case=message.get("case", {}).get("id"))

    def release(self, go: bool) -> None:
        self._tell("release", go=go)

    def poll(self, seconds: float) -> Message | None:
        if (news := self._inbox.take(seconds)) is None:
            self._host.require_alive()
            return None
        if "lost" in news:
            raise WorkerLost(**news["lost"])
        message: Message = news["message"]
        if "raised_at" in message:
            message["raised_at"] += news["clock_offset"]
        return message

    def phase(self) -> tuple[str, float]:
        # A rank that has just died has none, and `poll` is about to say so.
        phase, lasted = self._host.ask({"do": "phase", "worker": self._number}) or ("idle", 0.0)
        return phase, lasted

    def show_stack(self) -> None:
        self._host.ask({"do": "show_stack", "worker": self._number})

    def output(self) -> str:
        return self._host.ask({"do": "output", "worker": self._number}) or ""

    def close(self) -> None:
        if self._host.inboxes.pop(self._number, None):
            self._tell("close")
            self._inbox.close()

    def _tell(self, do: str, **more: object) -> None:
        self._host.link.send({"do": do, "worker": self._number, **more})
