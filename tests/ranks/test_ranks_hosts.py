"""Groups across hosts, on two network namespaces. The hosts share a folder, as on a cluster."""

import pytest
from cluster import ADDRESSES, Cluster

from kconform.worker.ranks.devices import deal
from workspace import wait_until

BACKEND = """
import os, socket, time
import torch
import torch.distributed as dist
from kconform import Backend

backend = Backend("acme", extends="cpu", inherit=["pipeline_exchange", "rms_norm"])

@backend.setup
def outside_torchrun(session):
    assert "MASTER_ADDR" not in os.environ

@backend.kernel("all_reduce")
def all_reduce(x, group):
    dist.all_reduce(x)
    if socket.gethostname() == "beta":
        fault = x.shape[1]
        if fault == 2:
            return x + 1
        if fault == 3:
            print("the last words")
            os.abort()
        if fault == 4:
            open("hanging", "w").close()
            time.sleep(1000)
        if fault == 5:
            raise ValueError("no such luck")
    return x
"""
RUN = ("run", "cases", "--backend", "acme.py", "--out", "out")
# They need root and iproute2.
needs_namespaces = pytest.mark.libraries


def write_cases(workspace, op, *entries):
    cases = ", ".join(f"{{shapes: {shapes}, dtypes: float32}}" for shapes in entries)
    workspace.write("acme.py", BACKEND)
    workspace.write(f"cases/{op}.yaml", f"op: {op}\ncases: [{cases}]")


def sums(workspace):
    results = workspace.results("out/acme.jsonl").values()
    return {each["shapes"]["hidden"]: each for each in results if each["op"] == "all_reduce"}


@pytest.fixture
def cluster(workspace):
    with Cluster(workspace) as made:
        yield made


@needs_namespaces
def test_under_torchrun_there_is_one_results_file_and_a_fault_names_its_host(workspace, cluster):
    write_cases(workspace, "all_reduce", {"ranks": 2, "rows": 4, "hidden": [1, 2, 5, 3, 6, 4]})
    write_cases(workspace, "pipeline_exchange", {"ranks": 3, "seq": 3, "batch": 1, "hidden": 2})
    write_cases(workspace, "rms_norm", {"batch": 1, "seq": 2, "hidden": 8})
    hosts = [cluster.torchrun(host, *RUN, "--timeout", 3, "--seed", 7, processes=2 - host) for host in (0, 1)]
    first, second = map(workspace.finish, hosts)
    assert (first.code, second.code) == (1, 1), first.text + second.text
    assert "host 0 (alpha) and host 1 (beta)" in first.text, first.text + second.text
    assert "the run ended with exit code 1" in second.text

    assert [file.name for file in workspace.root.rglob("*.jsonl")] == ["acme.jsonl"]
    header, results = workspace.header("out/acme.jsonl"), workspace.results("out/acme.jsonl")
    assert (header["hosts"], [each["name"] for each in header["host_details"]]) == (2, ["alpha", "beta"])
    assert [each["status"] for each in results.values()].count("passed") == 4
    by_fault, culprit = sums(workspace), "rank 1 of 2 (host 1, beta)"
    for fault, status, phrase in [
        (2, "failed", f"on {culprit}, y in step 1"),
        (5, "failed", f"on {culprit}, step 1 raised ValueError: no such luck"),
        (3, "crashed", f"{culprit} was killed by SIGABRT (Aborted) in the kernel's forward"),
        (4, "timeout", f"held up by {culprit}: rank 1 was stuck at acme.py:"),
    ]:
        result = by_fault[fault]
        assert (result["status"], result["rank"], result["host"]) == (status, 1, "beta"), result
        assert phrase in result["message"]
    assert "the last words" in by_fault[3]["output"]
    wait_until(lambda: not workspace.processes(), 60)


@needs_namespaces
def test_a_cut_cable_ends_both_hosts_and_nothing_is_blamed_on_the_kernel(workspace, cluster):
    write_cases(workspace, "all_reduce", {"ranks": 2, "rows": 4, "hidden": [1, 4, 6]})
    hosts = [cluster.kconform(host, *RUN, "--timeout", 10) for host in (0, 1)]
    wait_until(lambda: (workspace.root / "hanging").exists() or hosts[0].poll() is not None)
    assert {address for address, _ in cluster.listening(1)} == {ADDRESSES[1]}
    cluster.ip(1, "link set cable down")
    loss = "host 1 (beta) was lost: it sent nothing for 10 s"
    workspace.finish(hosts[0]).expect(1, "acme: incomplete", f"2 not_run: {loss}", "--resume")
    workspace.finish(hosts[1]).expect(3, "host 0 was lost: it sent nothing for 10 s")
    assert [each["status"] for each in sums(workspace).values()] == ["passed", "not_run", "not_run"]
    wait_until(lambda: not workspace.processes(), 60)


@pytest.mark.parametrize(
    ("pools", "ranks", "dealt"),
    [
        (["ab", "cd"], 2, "0a 1c"),
        (["ab", "cd"], 3, "0a 0b 1c"),
        (["a", "bcd"], 4, "0a 1b 1c 1d"),
        (["a", "b", "c"], 2, "0a 1b"),
        (["a", "b"], 3, "0a 1b"),
    ],
)
def test_ranks_are_dealt_to_the_hosts_in_blocks(pools, ranks, dealt):
    assert [f"{host}{device}" for host, device in deal(pools, ranks)] == dealt.split()
