"""The parent's side of a group of ranks. It is used like one worker, and is replaced as a whole."""

from __future__ import annotations

import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import wait

from kconform.worker.channel import KERNEL_PHASES, Message
from kconform.worker.process import POLL_SECONDS, WorkerLost, time_limit
from kconform.worker.ranks.blame import GroupLost, Standing, death, stall
from kconform.worker.ranks.merge import merged
from kconform.worker.ranks.placement import Placement, Rank

# How long ranks may stay in the kernel after a peer has given up. The result is known by then: waiting
# only spares a restart, and lets a death show that may be why the peer raised.
_GRACE_SECONDS = 0.5


@contextmanager
def shared_file() -> Iterator[str]:
    """A path that other processes can open. On Linux the file has no name, so it cannot be left behind."""
    if sys.platform == "linux":
        with tempfile.TemporaryFile() as file:
            yield f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory(prefix="kconform-") as folder:
            yield os.path.join(folder, "shared")


class Group:
    def __init__(self, placement: Placement, timeout: float) -> None:
        self._placement, self._settings = placement, placement.settings
        self.timeout = timeout
        self._printed = ""
        self._next_look = 0.0
        self._resources = ExitStack()
        self._ranks: list[Rank] = []

    def request(self, message: Message) -> Message:
        """Raises GroupLost, and then the group is closed."""
        try:
            return self._start(message) if message["do"] == "start" else self._run(message)
        except BaseException:
            self.close()
            raise

    def output(self) -> str:
        """The end of what the rank that the last result names had printed."""
        return self._printed

    def close(self) -> None:
        self._resources.close()

    def _start(self, message: Message) -> Message:
        """A device may need a while to let go of the group before."""
        for _ in range(self._settings.attempts - 1):
            with suppress(GroupLost):
                if "unavailable" not in (reply := self._start_once(message)):
                    return reply
            self.close()
            time.sleep(self._settings.retry_seconds)
        return self._start_once(message)

    def _start_once(self, message: Message) -> Message:
        self._ranks = []
        for seat in self._placement.seats(self._resources.enter_context(shared_file())):
            self._ranks.append(worker := self._placement.new_rank(seat.rank))
            self._resources.callback(worker.close)
            worker.start(message | {"device": self._placement.devices[seat.rank]}, seat)
        replies: dict[int, Message] = {}
        while len(replies) < len(self._ranks):
            for rank, reply in self._messages():
                if "unavailable" in reply:
                    return {"unavailable": f"{self._placement.named(rank)}: {reply['unavailable']}"}
                replies[rank] = reply
            self._keep_deadline([rank for rank in range(len(self._ranks)) if rank not in replies])
        return replies[0]

    def _run(self, message: Message) -> Message:
        for worker in self._ranks:
            worker.submit(message)
        replies, raised_at = self._play()
        result = merged({rank: each["outcome"] for rank, each in replies.items()}, raised_at, self._placement)
        self._printed = self._ranks[result.get("rank", 0)].output()
        poisoned = any(reply["poisoned"] for reply in replies.values())
        spent = len(replies) < len(self._ranks) or any(reply["spent"] for reply in replies.values())
        if not spent and not poisoned and (raised_at or result["status"] in ("failed", "error")):
            spent = not self._in_step()
        return {"outcome": result, "poisoned": poisoned, "spent": spent, "ranks": list(replies.values())}

    def _play(self) -> tuple[dict[int, Message], dict[int, float]]:
        """Start each round of calls on all ranks or on none, until every rank has replied or is given up.

        Gives the replies, and when each kernel that raised did so.
        """
        replies: dict[int, Message] = {}
        raised_at: dict[int, float] = {}
        ready: set[int] = set()
        started, given_up_at = False, math.inf
        while len(replies) < len(self._ranks):
            for rank, message in self._messages(kernel_has_run=started):
                if "ready" in message:
                    ready.add(rank)
                elif "raised_at" in message:
                    raised_at[rank] = message["raised_at"]
                else:
                    replies[rank] = message
                    if message["outcome"]["status"] != "passed":
                        given_up_at = min(given_up_at, time.monotonic())
            if ready and (replies or len(ready) == len(self._ranks)):
                started |= not replies
                while ready:
                    self._ranks[ready.pop()].release(go=not replies)
            busy = [rank for rank in range(len(self._ranks)) if rank not in replies and rank not in ready]
            if given_up_at < math.inf and all(self._ranks[rank].phase()[0] in KERNEL_PHASES for rank in busy):
                if time.monotonic() > given_up_at + _GRACE_SECONDS:
                    break
            else:
                self._keep_deadline(busy)
        return replies, raised_at

    def _in_step(self) -> bool:
        """A call that went wrong may have left messages behind, which the next case would receive."""
        for worker in self._ranks:
            worker.submit({"do": "probe"})
        answers: list[bool] = []
        deadline = time.monotonic() + self._settings.probe_seconds
        with suppress(GroupLost):
            while all(answers) and len(answers) < len(self._ranks) and time.monotonic() < deadline:
                answers += [message["in_step"] for _, message in self._messages()]
        return all(answers) and len(answers) == len(self._ranks)

    def _messages(self, kernel_has_run: bool = False) -> list[tuple[int, Message]]:
        """What arrives within a moment. Raises GroupLost for a rank that has died."""
        readable = wait([worker.connection for worker in self._ranks], POLL_SECONDS)
        messages, dead = [], {}
        for rank, worker in enumerate(self._ranks):
            try:
                if (worker.connection in readable or not readable) and (message := worker.poll(0)):
                    messages.append((rank, message))
            except WorkerLost as lost:
                dead[rank] = lost
        if dead:
            raise death(dead, self._placement, kernel_has_run)
        return messages

    def _keep_deadline(self, busy: Sequence[int]) -> None:
        # Not after every message: the phase of another host's rank costs a round trip.
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + POLL_SECONDS
        for rank in busy:
            phase, lasted = self._ranks[rank].phase()
            least = self._settings.start_seconds if phase == "starting" else time_limit(phase, 0)
            if lasted > (limit := max(least, self.timeout)):
                raise stall(self._standings(busy), self._placement, rank, limit)

    def _standings(self, busy: Sequence[int]) -> list[Standing]:
        for rank in busy:
            self._ranks[rank].show_stack()
        time.sleep(0.25)
        return [
            Standing(worker.phase()[0] if rank in busy else "idle", worker.output())
            for rank, worker in enumerate(self._ranks)
        ]
