"""Starting a worker as one rank of a group, with a communicator that is known to work."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from kconform.backend import Session, Unavailable
from kconform.checks.device import Device
from kconform.worker.loading import LoadedBackend, select_device, start_backend

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

# The parent owns every deadline. torch's own would make an innocent rank raise or abort first.
_NEVER = timedelta(days=7)


@dataclass(frozen=True)
class Seat:
    """A rank's place in its group, and among the group's ranks on its own host."""

    rank: int
    size: int
    local_rank: int
    local_size: int
    rendezvous: str
    """A file. Across hosts, the prefix of the group's keys in `store`."""
    store: tuple[str, int] | None = None
    """The address and port of torchrun's store."""
    interface: str = ""
    """The network interface that leads to the other hosts."""


def start_rank(backend: LoadedBackend, session: Session, seat: Seat) -> None:
    """The backend's set-up finds the default group ready, unless it is what brings the device in."""
    if hasattr(torch, session.device_type):
        os.environ.update(backend.env)
        select_device(session)
        _join(session, seat)
    start_backend(backend, session)
    if not dist.is_initialized():
        _join(session, seat)


def _join(session: Session, seat: Seat) -> None:
    library = session.collectives
    if not dist.is_available() or not dist.is_backend_available(library):
        raise Unavailable(f"this build of torch has no {library} for torch.distributed")
    _set_environment(session, seat)
    torch.set_num_threads(max(1, torch.get_num_threads() // seat.local_size))
    with _setting_up(f"{library} cannot form a group"):
        dist.init_process_group(
            library, store=_store(seat), rank=seat.rank, world_size=seat.size, timeout=_NEVER
        )
    # Libraries build a communicator when it is first used. Wrong values are for the cases to find.
    device = Device(session.device)
    with _setting_up(f"{library} cannot make its first all-reduce"):
        dist.all_reduce(token := device.send(torch.ones(1)))
        device.synchronize()
    if session.groups.sends and seat.size > 1:
        with _setting_up(f"{library} cannot make its first send"):
            _pass_round(token, seat)
            device.synchronize()


def _set_environment(session: Session, seat: Seat) -> None:
    interfaces = ["GLOO_SOCKET_IFNAME", f"{session.collectives.upper()}_SOCKET_IFNAME"]
    if seat.store:
        # A cluster may have a faster network than the one that torchrun uses.
        os.environ.update({name: seat.interface for name in interfaces if name not in os.environ})
    else:
        loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
        os.environ.update(dict.fromkeys(interfaces, loopback))
    os.environ.update(RANK=str(seat.rank), WORLD_SIZE=str(seat.size), LOCAL_WORLD_SIZE=str(seat.local_size))
    os.environ["LOCAL_RANK"] = session.device.partition(":")[2] or str(seat.local_rank)


def _store(seat: Seat) -> Store:
    if seat.store:
        return dist.PrefixStore(seat.rendezvous, dist.TCPStore(*seat.store, timeout=_NEVER))  # type: ignore[attr-defined]
    store = dist.FileStore(seat.rendezvous, -1)  # type: ignore[attr-defined]
    store.set_timeout(_NEVER)
    return store


def _pass_round(token: torch.Tensor, seat: Seat) -> None:
    """Each pair of neighbours has a communicator of its own. One link at a time cannot deadlock."""
    for sender in range(seat.size):
        receiver = (sender + 1) % seat.size
        if seat.rank == sender:
            dist.send(token, receiver)
        elif seat.rank == receiver:
            dist.recv(token, sender)


@contextmanager
def _setting_up(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unavailable(f"{failure}: {error}") from error
