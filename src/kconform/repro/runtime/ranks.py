"""A reproducer's process as one rank of a group."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from kconform.backend import Kernel, Session
from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.repro.runtime.recorded_oracle import Recording
from kconform.worker.loading import LoadedBackend
from kconform.worker.ranks.joining import Seat, start_rank
from kconform.worker.ranks.steps import Steps


def join(backend: LoadedBackend, session: Session, rank: int, size: int, home: Path) -> None:
    start_rank(backend, session, Seat(rank, size, rank, size, str(home / "rendezvous")))


def all_steps(kernel: Kernel, rank: int, recording: Recording, promises: Collection[str]) -> Kernel:
    """This rank's calls, as one kernel."""
    op = GroupOp(kernel.op, shapes={}, **recording["group"])
    # The first rank to fail ends them all, so none needs to wait for the others between rounds.
    steps = Steps(kernel, op, rank, lambda: True, lambda: None)
    return steps.as_kernel(Case.from_wire(recording["case"]), promises)
