"""Starting the workers of a deep examination, alone or as a group of ranks."""

from __future__ import annotations

from kconform.backend import GroupSettings
from kconform.run.request import Request
from kconform.run.runner import BackendRunner
from kconform.worker.channel import Message
from kconform.worker.ranks.devices import device_pool
from kconform.worker.ranks.placement import Placement
from kconform.worker.serve import Server


def start(
    request: Request, backend: str, server: type[Server], ranks: Placement | None = None
) -> BackendRunner:
    named = f"{server.__module__}:{server.__name__}"
    return BackendRunner(request.suites, backend, request.options, ranks or (), named)


def placed(request: Request, info: Message, size: int) -> Placement:
    """It has fewer than `size` ranks if there are too few devices."""
    pool = device_pool(info["device"], info["device_count"], request.options.devices, size)
    return Placement(pool, settings=GroupSettings(**info["groups"]))
