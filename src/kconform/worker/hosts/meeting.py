"""How the hosts find each other. Each agent listens, and says where in torchrun's store.

The store is open to the network, so it holds only JSON, and what is read from it is checked.
"""

from __future__ import annotations

import hmac
import ipaddress
import json
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import psutil
import torch.distributed as dist

from kconform.worker.hosts.link import HostLost, Link, LinkBroken
from kconform.worker.hosts.torchrun import Job

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

_STORE_TIMEOUT = timedelta(seconds=60)
_POLL_SECONDS = 0.1
_GREETING_SECONDS, _GREETING_BYTES = 5.0, 256


@contextmanager
def _reaching(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise HostLost(f"{what} cannot be reached: {cause}") from None


def open_store(job: Job) -> Store:
    serves = job.is_first and not job.store_is_running
    with _reaching("torchrun's store on host 0"):
        store = dist.TCPStore(*job.store, is_master=serves, timeout=_STORE_TIMEOUT, wait_for_workers=False)  # type: ignore[attr-defined]
    return dist.PrefixStore(f"kconform/{job.restarts}/host", store)  # type: ignore[attr-defined]


def call_agent(store: Store, host: int, patience: float, silence: float) -> tuple[Link, str]:
    """The link to that host's agent, and the host's name."""
    deadline = time.monotonic() + patience
    with _reaching(f"host {host}"):
        while not store.check([str(host)]):
            if time.monotonic() > deadline:
                raise HostLost(f"host {host} did not join within {patience:g} s; see what it has printed")
            time.sleep(_POLL_SECONDS)
        posted = json.loads(store.get(str(host)))
        name, place = str(posted["name"]), (str(ipaddress.ip_address(posted["address"])), int(posted["port"]))
        greeting = {"token": str(posted["token"]), "silence": silence}
    with _reaching(f"host {host} ({name}), at {place[0]} port {place[1]},"):
        link = Link(socket.create_connection(place, silence))
    link.send(greeting)
    return link, name


def await_first_host(job: Job) -> tuple[Link, float]:
    """The link, and the silence after which either end takes the other for lost. The port closes then."""
    store, token = open_store(job), secrets.token_hex(16)
    with _reaching("host 0"), _listener(job) as listener:
        address, port = listener.getsockname()[:2]
        posted = {"name": socket.gethostname(), "address": address, "port": port, "token": token}
        store.set(str(job.host), json.dumps(posted))
        listener.settimeout(_POLL_SECONDS)
        # This raises once the first host's torchrun has ended.
        while store.check([str(job.host)]):
            with suppress(TimeoutError):
                link = Link(listener.accept()[0])
                if silence := _greeted(link, token):
                    return link, silence
                link.close()
    raise HostLost("this host's entry was removed from torchrun's store")


def _listener(job: Job) -> socket.socket:
    """On the address that leads to the first host. Connecting a UDP socket finds it, and sends nothing."""
    family, kind, _, _, first_host = socket.getaddrinfo(*job.store, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as route:
        route.connect(first_host)
        return socket.create_server((route.getsockname()[0], 0), family=family)


def _greeted(link: Link, token: str) -> float | None:
    with suppress(LinkBroken, KeyError, TypeError, ValueError):
        greeting = link.receive(_GREETING_SECONDS, _GREETING_BYTES)
        if hmac.compare_digest(greeting["token"], token):
            return float(greeting["silence"])
    return None


def interface_of(link: Link) -> str:
    """The name of the network interface that carries it."""
    return next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(each.address.partition("%")[0] == link.own_address for each in addresses)
    )
