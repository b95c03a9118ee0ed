"""When groups start and end, and who is blamed if they cannot."""

import itertools

import pytest

from kconform.search.case_queue import CaseQueue

# Stands in for a library that binds one port on each device when its communicator is first used.
ONE_PORT = """
import fcntl, os, types
import torch
import torch.distributed as dist
from kconform.checks.device import Device

def on_the_host(device, name):
    device.name, device.type, device.module = "cpu", "cpu", torch.acme

def setup(session):
    torch.acme = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 3, synchronize=str)
    Device.__init__ = on_the_host
    port, all_reduce = open(f"port of {session.device}", "w"), dist.all_reduce

    def binding(tensor):
        fcntl.flock(port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        all_reduce(tensor)

    dist.all_reduce = binding
"""

COUNTING_STARTS = """
import torch.distributed as dist
from kconform import Backend

backend = Backend(NAME, "acme:0")

@backend.setup
def count(session):
    if dist.is_initialized() and dist.get_rank() == 0:
        print(NAME, dist.get_world_size(), file=open("starts", "a"), flush=True)

@backend.kernel("all_reduce")
def all_reduce(x):
    dist.all_reduce(x)
    return x
"""


@pytest.mark.parametrize(
    "processes", [(), pytest.param(("-n", 2), marks=pytest.mark.slow)], ids=["one", "two"]
)
def test_one_group_has_the_devices_at_a_time_and_none_starts_twice(workspace, processes):
    workspace.write("suite/backends/_devices/acme.py", ONE_PORT)
    for name in ("one", "two"):
        workspace.write(f"suite/backends/{name}.py", COUNTING_STARTS.replace("NAME", repr(name)))
    entries = (f"{{shapes: {{ranks: [3, 2], rows: {rows}}}, dtypes: float32}}" for rows in (1, 2, 3))
    workspace.write("sums.yaml", f"op: all_reduce\ncases: [{', '.join(entries)}]")
    command = "run sums.yaml --suite suite --backend one,two --out out"
    workspace.kconform(*command.split(), *processes).expect(0, "6 passed")
    starts = (workspace.root / "starts").read_text().splitlines()
    assert {"one 2", "one 3", "two 2", "two 3"} == set(starts)
    assert len(starts) <= (8 if processes else 4)


def test_a_search_changes_the_size_of_its_group_seldom_and_loses_no_case(lab):
    cases, queue = [lab.case(ranks=2), lab.case(ranks=3)] * 50, CaseQueue()
    for case in cases:
        queue.add(case, case.shapes["ranks"])
    queue.release_all()
    sizes = [case.shapes["ranks"] for case in queue.due]
    assert sorted(sizes) == [2] * 50 + [3] * 50 and len(list(itertools.groupby(sizes))) <= 4


FAILING_AT_FIRST = """
import os
import torch.distributed as dist

def setup(session):
    SETTINGS
    original = dist.FUNCTION

    def reluctant(*arguments):
        tries = os.path.join(os.path.dirname(__file__), f"tries of {os.getpid()}")
        if dist.get_rank() == 1:
            open(tries, "w").close()
            if sum(name.startswith("tries") for name in os.listdir(os.path.dirname(__file__))) == 1:
                ACTION
        return original(*arguments)

    dist.FUNCTION = reluctant
"""
REFUSAL = "raise RuntimeError('the last process is still running')"


def first_result(lab, function, settings="pass", action=REFUSAL, **options):
    source = FAILING_AT_FIRST.replace("FUNCTION", function).replace("SETTINGS", settings)
    (lab.folder / "backends/_devices").mkdir()
    (lab.folder / "backends/_devices/cpu.py").write_text(source.replace("ACTION", action))
    return lab.start("backend.kernel('all_reduce')(summed)", **options).run(lab.case(ranks=2))


@pytest.mark.parametrize(("function", "exchange"), [("all_reduce", "all-reduce"), ("send", "send")])
def test_a_communicator_that_cannot_be_built_is_not_the_kernels_fault(lab, function, exchange):
    result = first_result(lab, function)
    assert result["status"] == "not_run"
    assert f"rank 1 of 2: gloo cannot make its first {exchange}: the last process" in result["message"]


@pytest.mark.parametrize("action", [REFUSAL, "os.abort()", "__import__('signal').pause()"])
def test_a_device_can_ask_for_another_attempt(lab, action):
    settings = "session.groups.attempts, session.groups.start_seconds = 3, 3"
    assert first_result(lab, "all_reduce", settings, action, timeout=3)["status"] == "passed"


def test_a_library_without_send_is_not_asked_for_one(lab):
    assert first_result(lab, "send", "session.groups.sends = False")["status"] == "passed"


AVERAGING = """
    backend = Backend("acme", extends="cpu", inherit=["all_reduce", "reduce_scatter"])

    def averaging(function):
        def library(*arguments):
            *tensors, reduction, group = arguments
            if tensors[0].shape[1] == 13:
                raise RuntimeError("Cannot use ReduceOp.AVG with LIBRARY")
            assert reduction == dist.ReduceOp.AVG
            function(*tensors, dist.ReduceOp.SUM, group)
            tensors[0].div_(group.size())
        return library

    @backend.setup
    def stand_in(session):
        dist.get_backend = lambda group: "LIBRARY".lower()
        for name in ("all_reduce", "reduce_scatter_single", "reduce_scatter_tensor"):
            if hasattr(dist, name):
                setattr(dist, name, averaging(getattr(dist, name)))
"""


@pytest.mark.parametrize("library", ["HCCL", "CNCL"])
def test_the_average_is_the_librarys_own(lab, library):
    runner, average = lab.start(AVERAGING.replace("LIBRARY", library)), "params: {reduce: avg}"
    for op in ("all_reduce", "reduce_scatter"):
        result = runner.run(lab.case(op, average, ranks=2))
        assert result["status"] == "passed" and "composed" not in result, result
    refused = runner.run(lab.case("all_reduce", average, ranks=2, hidden=13))
    assert (refused["status"], refused["message"]) == (
        "unsupported",
        "this release of the library has no average",
    )
