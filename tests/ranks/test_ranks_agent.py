"""An agent and the first host, both in this process and on loopback."""

import json
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pytest
import torch.distributed as dist

from kconform.errors import InputError
from kconform.run.hosts import accept_offer, make_offer
from kconform.run.recorder import CannotGoOn
from kconform.run.request import Request, RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.worker.hosts.agent import Agent, Offer
from kconform.worker.hosts.link import HostLost
from kconform.worker.hosts.meeting import await_first_host, call_agent, open_store
from kconform.worker.hosts.remote import FirstHost
from kconform.worker.hosts.torchrun import Job


class Trap:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (str(self._path), "w")


@pytest.fixture
def job():
    """That of host 1."""
    listener = socket.create_server(("127.0.0.1", 0))
    place = listener.getsockname()
    store = dist.TCPStore(*place, is_master=True, master_listen_fd=listener.detach(), use_libuv=False)
    yield Job(1, 2, 0, place, True, 0)
    del store


def serve(job, offer=None, links=None):
    link, silence = await_first_host(job)
    if links is not None:
        links.append(link)
    with closing(link):
        return Agent(link, silence, job.store).serve(offer or Offer({"refused": "nothing to offer"}))


def test_strangers_are_turned_away_and_the_port_closes_after_the_first_host(job, tmp_path):
    with ThreadPoolExecutor() as pool:
        ending, store = pool.submit(serve, job), open_store(job)
        posted = json.loads(store.get("1"))
        place = posted["address"], posted["port"]
        try:
            for data in [
                pickle.dumps(Trap(tmp_path / "sprung")),
                b"[" * 5000,
                b'{"token": "a guess", "silence": 9}',
                b'{"token": ["\\u00e9"]}',
                b'{"do": "finish", "exit_code": 0}',
            ]:
                with socket.create_connection(place, 20) as stranger, suppress(ConnectionError):
                    stranger.sendall(data + b"\n")
                    assert stranger.recv(100) == b""
        finally:
            link, _ = call_agent(store, 1, 20, 20)
        link.send({"do": "describe"})
        while not (reply := link.receive(20)):
            pass
        assert reply == {"answer": {"refused": "nothing to offer"}}
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(place)
        link.send({"do": "finish", "exit_code": 1})
        assert ending.result() == 1
        link.close()
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "asked",
    [
        {"do": "start", "worker": 0, "backend": "/tmp/other.py", "server": "os:abort", "seat": {}},
        {"do": "run", "worker": 0, "case": {"op": "all_reduce"}},
        {"do": "run", "worker": 0, "case": "a-case-that-was-not-selected"},
        {"do": "__del__"},
    ],
)
def test_even_the_first_host_can_only_choose_from_the_offer(job, asked):
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(serve, job)
        link, _ = call_agent(open_store(job), 1, 20, 20)
        link.send(asked)
        with pytest.raises(HostLost, match="something that this command does not cover"):
            ending.result()
        link.close()


def test_a_host_that_never_joins_is_named(job):
    with pytest.raises(HostLost, match="host 1 did not join within"):
        call_agent(open_store(job), 1, 0.1, 20)


SUMMING = "backend.kernel('all_reduce')(summed)"


@contextmanager
def joined(job, lab, offer):
    """Gives the first host's runner, and the agent's end of the link."""
    first, cases = FirstHost(replace(job, host=0), 20), [lab.case(ranks=2)]
    request = Request(Suites([lab.folder]), options=RunnerOptions(first_host=first), backends=["acme"])
    with (
        ThreadPoolExecutor() as pool,
        closing(BackendRunner(request.suites, "acme", request.options)) as runner,
    ):
        pool.submit(serve, job, offer, links := [])
        first.meet()
        try:
            accept_offer(first.others[0], request, cases, {"acme": runner.info})
            yield runner, links[0]
        finally:
            first.finish(0)


def offer_of(lab, source, rows=4, **options):
    """The first host's backend is put in place afterwards."""
    lab.write_backend(source)
    request = Request(Suites([lab.folder]), options=RunnerOptions(**options), backends=["acme"])
    offer = make_offer(request, [lab.case(ranks=2, rows=rows)])
    lab.write_backend(SUMMING)
    return offer


def test_a_host_that_hangs_up_leaves_the_cases_to_be_resumed(job, lab):
    with joined(job, lab, offer_of(lab, SUMMING)) as (runner, link):
        case = lab.case(ranks=2)
        assert runner.run(case)["status"] == "passed"
        link.close()
        for result in (runner.run(case), runner.run(lab.case(ranks=1))):
            assert result["status"] == "not_run"
            assert f"was lost: its connection closed. The run had reached {case.id}" in result["message"]


def test_a_host_that_cannot_take_part_stops_the_run_with_the_reason(job, lab):
    refusals = [
        (Offer({"refused": "acme.py: no such file"}), InputError, r"on host 1 \(.*\): acme.py: no such file"),
        (
            offer_of(lab, "raise Unavailable('no driver')"),
            CannotGoOn,
            r"cannot start on host 1 .*: no driver",
        ),
        (
            offer_of(lab, SUMMING + "  # another release", rows=5, seed=1),
            InputError,
            "differs from host 0 in the cases across ranks, --seed and the files of acme",
        ),
    ]
    for restarts, (offer, error, cause) in enumerate(refusals):
        with pytest.raises(error, match=cause), joined(replace(job, restarts=restarts), lab, offer):
            pass
