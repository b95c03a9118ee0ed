"""A reproducer's process as one rank of a group, all on this host."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kconform.backend import Kernel, Session
from kconform.worker.loading import LoadedBackend
from kconform.worker.ranks.member import Member
from kconform.worker.ranks.steps import Steps


def start_rank(
    home: Path, settings: Mapping[str, Any], rank: int, backend: LoadedBackend, session: Session
) -> Kernel:
    """Joins the group, and gives this rank's steps as one kernel."""
    group, size = settings["group"], len(settings["devices"])
    no_parent: Any = None
    seat = {"rank": rank, "size": size, "rendezvous": str(home / "rendezvous")}
    Member(seat, no_parent, no_parent).start(backend, session)
    received = group["received"]
    op: Any = SimpleNamespace(
        outputs=group["outputs"], is_due=lambda name, call: name not in received or call[received[name]]
    )
    case: Any = SimpleNamespace(axes=lambda: SimpleNamespace(ranks=size, steps=group["steps"]))
    # The first rank to fail ends them all, so none needs to wait for the others between rounds.
    return Steps(backend.kernels[settings["op"]], op, rank, lambda: True, lambda: None).as_kernel(case)
