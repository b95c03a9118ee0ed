"""What torchrun tells the processes that it starts. Standard library only."""

from __future__ import annotations

import os
from dataclasses import dataclass

_MARK = "TORCHELASTIC_RUN_ID"
_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE")
_PREFIXES = ("TORCHELASTIC_", "ROLE_", "MASTER_")


@dataclass(frozen=True)
class Job:
    """This process's place in a job of torchrun's."""

    host: int
    hosts: int
    local_rank: int
    store: tuple[str, int]
    """The address and port of the job's store, which is on the first host."""
    store_is_running: bool
    """If not, the first host's process has to start it."""
    restarts: int

    @property
    def is_first(self) -> bool:
        return self.host == self.local_rank == 0


def current_job() -> Job | None:
    if _MARK not in (env := os.environ):
        return None
    return Job(
        int(env["GROUP_RANK"]),
        int(env["GROUP_WORLD_SIZE"]),
        int(env["LOCAL_RANK"]),
        (env["MASTER_ADDR"], int(env["MASTER_PORT"])),
        env.get("TORCHELASTIC_USE_AGENT_STORE") == "True",
        int(env["TORCHELASTIC_RESTART_COUNT"]),
    )


def worker_environment() -> dict[str, str]:
    """Without torchrun's variables, by which a library would take a worker for one of torchrun's ranks."""
    return {
        name: value
        for name, value in os.environ.items()
        if _MARK not in os.environ or not (name in _NAMES or name.startswith(_PREFIXES))
    }
