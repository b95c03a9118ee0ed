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

from kconform.worker.channel import KERNEL_PHASES, Message, send
from kconform.worker.process import POLL_SECONDS, Worker, WorkerLost, time_limit
from kconform.worker.ranks.blame import GroupLost, Standing, death, stall
from kconform.worker.ranks.merge import merged

# How long ranks may stay in the kernel after a peer has given up. The result is known by then: waiting
# only spares a restart, and lets a death show that may be why the peer raised.
_GRACE_SECONDS = 0.5
_PROBE_SECONDS = 2.0


@contextmanager
def _rendezvous_file() -> Iterator[str]:
    """On Linux the file has no name, so it is gone with this process, however that ends."""
    if sys.platform == "linux":
        with tempfile.TemporaryFile() as file:
            yield f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory(prefix="kconform-") as folder:
            yield os.path.join(folder, "rendezvous")


class Group:
    def __init__(self, devices: Sequence[str], timeout: float) -> None:
        self._devices = devices
        self.timeout = timeout
        self._printed = ""
        self._resources = ExitStack()
        self._rendezvous = self._resources.enter_context(_rendezvous_file())
        # The deadline is kept here: a rank killed on its own would make its peers raise.
        self._ranks = [Worker(math.inf) for _ in devices]
        for worker in self._ranks:
            self._resources.callback(worker.close)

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
        for rank, (worker, device) in enumerate(zip(self._ranks, self._devices, strict=True)):
            seat = {"rank": rank, "size": len(self._ranks), "rendezvous": self._rendezvous}
            worker.submit(message | {"device": device, "seat": seat})
        replies: dict[int, Message] = {}
        while len(replies) < len(self._ranks):
            for rank, reply in self._messages():
                if "unavailable" in reply:
                    return {"unavailable": f"rank {rank} of {len(self._ranks)}: {reply['unavailable']}"}
                replies[rank] = reply
            self._keep_deadline([rank for rank in range(len(self._ranks)) if rank not in replies])
        return replies[0]

    def _run(self, message: Message) -> Message:
        for worker in self._ranks:
            worker.submit(message)
        replies, raised_at = self._play()
        result = merged(
            {rank: each["outcome"] for rank, each in replies.items()}, raised_at, len(self._ranks)
        )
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
                    with suppress(OSError):
                        send(self._ranks[ready.pop()].connection, {"go": not replies})
            busy = [rank for rank in range(len(self._ranks)) if rank not in replies and rank not in ready]
            stranded = all(self._ranks[rank].phase()[0] in KERNEL_PHASES for rank in busy)
            if stranded and time.monotonic() > given_up_at + _GRACE_SECONDS:
                break
            if given_up_at == math.inf or not stranded:
                self._keep_deadline(busy)
        return replies, raised_at

    def _in_step(self) -> bool:
        """A call that went wrong may have left messages behind, which the next case would receive."""
        for worker in self._ranks:
            worker.submit({"do": "probe"})
        answers: list[bool] = []
        deadline = time.monotonic() + _PROBE_SECONDS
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
            raise death(dead, len(self._ranks), kernel_has_run)
        return messages

    def _keep_deadline(self, busy: Sequence[int]) -> None:
        for rank in busy:
            phase, lasted = self._ranks[rank].phase()
            if lasted > (limit := time_limit(phase, self.timeout)):
                raise stall(self._standings(busy), rank, limit)

    def _standings(self, busy: Sequence[int]) -> list[Standing]:
        for rank in busy:
            self._ranks[rank].show_stack()
        time.sleep(0.25)
        return [
            Standing(worker.phase()[0] if rank in busy else "idle", worker.output())
            for rank, worker in enumerate(self._ranks)
        ]
