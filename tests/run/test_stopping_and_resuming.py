import os
import signal

import pytest
from toy_suite import RUN, install, statuses

from workspace import wait_until

UNRULY = (*RUN, "--backend", "unruly", "--out", "out")
FILE = "out/unruly.jsonl"


def start_and_wait(workspace, *arguments):
    """A run that is stuck in its third case, whose kernel has started a daemon."""
    install(workspace, ["none", "wrong", "wait", "none", "none"])
    closed = workspace.write("closed", "")
    process = workspace.start("kconform", *UNRULY, *arguments)
    wait_until(lambda: (workspace.root / "waiting").exists() or process.poll() is not None)
    closed.unlink()
    return process


@pytest.mark.parametrize(
    "send",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)],
    ids=["ctrl_c", "sigterm"],
)
def test_an_interrupted_run_keeps_its_results_and_writes_its_reports(workspace, send):
    process = start_and_wait(workspace)
    send(process.pid)
    workspace.finish(process).expect(1, "3 not_run", "--resume")
    assert statuses(workspace, FILE) == ["passed", "failed", "not_run", "not_run", "not_run"]
    assert (workspace.root / "out/index.html").exists()
    assert not workspace.processes()


def test_a_killed_run_leaves_no_process_and_resumes(workspace):
    workspace.cold = True
    process = start_and_wait(workspace, "-k", "not c4")
    workspace.cold = False
    process.kill()
    workspace.finish(process)
    wait_until(lambda: not workspace.processes(), 60)
    before = (workspace.root / FILE).read_bytes()
    assert statuses(workspace, FILE) == ["passed", "failed"]
    (workspace.root / FILE).write_bytes(before + b'{"kind":"result","backend":"unr')

    workspace.kconform(*UNRULY, "--resume", "-k", "not c4").expect(1, "3 passed, 1 failed")
    whole = (workspace.root / FILE).read_bytes()
    assert whole.startswith(before) and len(workspace.results(FILE)) == 4

    workspace.kconform(*UNRULY, "--resume", "-k", "not c4").expect(1, "3 passed, 1 failed")
    assert (workspace.root / FILE).read_bytes() == whole

    for file in ("toy/backends/unruly.py", "toy/references/gate.py"):
        with (workspace.root / file).open("a") as source:
            source.write("CHANGED = True\n")
    refused = workspace.kconform(*UNRULY, "--resume")
    refused.expect(2, "cannot resume", "the suite", "the backend's files", "the selection")
    assert (workspace.root / FILE).read_bytes() == whole


@pytest.mark.slow
@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name
)
def test_a_parallel_run_stops_cleanly_and_resumes(workspace, number):
    process = start_and_wait(workspace, "-n", 2)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    workspace.finish(process).expect(-number if number == signal.SIGKILL else 1)
    wait_until(lambda: not workspace.processes(), 60)
    workspace.kconform(*UNRULY, "--resume", "-n", 2).expect(1, "4 passed, 1 failed")
    assert len(workspace.results(FILE)) == 5
