"""A long run has its references computed ahead, by a process that has no say in the results."""

import os

import pytest
from toy_suite import RUN, install

from workspace import wait_until

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs an idle core")

# Only the process that looks ahead has the lowest priority.
REFERENCE = """
import os, pathlib
from .gate import make

op = make("twin")
plain = op.compute

@op.reference
def twin(x, weight, trick):
    if os.nice(0) == 19:
        pathlib.Path("looked_ahead").touch()
        {then}
    return plain(x, weight, trick)
"""
BACKEND = """
import os, time, torch
from kconform import Backend

backend = Backend("patient")

@backend.kernel("twin", backward=False)
def twin(x, weight, trick):
    while "AWAIT" in os.environ and not os.path.exists("looked_ahead"):
        time.sleep(0.05)
    return torch.nn.functional.silu(x) * weight * (1.01 if x.shape[1] == 480 else 1)
"""


def verdicts(workspace, out, *options):
    workspace.kconform(*RUN, "--backend", "patient", "--out", out, *options).expect(1, "499 passed")
    results = workspace.results(f"{out}/patient.jsonl")
    return {case: (each["status"], each["message"], each["outputs"]) for case, each in results.items()}


@pytest.mark.parametrize("then", ["pass", "os._exit(1)", "__import__('time').sleep(3600)"])
def test_the_results_are_the_same_whatever_becomes_of_that_process(workspace, then):
    install(workspace, op="twin", widths=range(1, 501))
    workspace.write("toy/references/twin.py", REFERENCE.format(then=then))
    workspace.write("toy/backends/patient.py", BACKEND)
    alone = verdicts(workspace, "alone", "--no-cache")
    assert not (workspace.root / "looked_ahead").exists()

    workspace.env["AWAIT"] = "1"
    assert verdicts(workspace, "helped") == alone
    wait_until(lambda: not workspace.processes())
