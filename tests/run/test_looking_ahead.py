"""References are computed ahead of their turn, by processes that have no say in the results."""

from contextlib import closing

import pytest
from toy_suite import install

from kconform.run.execution import BackendRun
from kconform.run.request import Request, RunnerOptions
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

REFERENCE = """
import os, pathlib
from .gate import make

op = make("twin")
plain, root = op.compute, pathlib.Path(__file__).parents[2]

@op.reference
def twin(x, weight, trick):
    if x.shape[1] == 130 and (root / "await").exists() and not (root / "ahead").exists():
        (root / "ahead").touch()
        {then}
    return plain(x, weight, trick)
"""
# While told to wait, it finishes no case until the reference of a much later one has begun.
BACKEND = """
import os, pathlib, time, torch
from kconform import Backend

backend, root = Backend("patient"), pathlib.Path(__file__).parents[2]

@backend.kernel("twin", backward=False)
def twin(x, weight, trick):
    while (root / "await").exists() and not (root / "ahead").exists():
        time.sleep(0.01)
    if x.shape[1] == 60:
        os._exit(1)
    return torch.nn.functional.silu(x) * weight * (1.01 if x.shape[1] == 140 else 1)
"""


def verdicts(workspace, cores):
    suites = Suites([workspace.root / "toy"])
    cases = load_cases(suites, Selection([workspace.root / "toy" / "cases"]))
    request = Request(suites, options=RunnerOptions(cache=False, seed=5), backends=["patient"])
    with closing(BackendRun(request, "patient", cores)) as run:
        run.plan(cases)
        return [run.run(case) | {"seconds": 0} for case in cases]


@pytest.mark.parametrize("then", ["pass", "os._exit(1)"])
def test_the_results_are_those_of_one_core_whatever_becomes_of_a_preparer(workspace, then):
    install(workspace, op="twin", widths=range(1, 151))
    workspace.write("toy/references/twin.py", REFERENCE.format(then=then))
    workspace.write("toy/backends/patient.py", BACKEND)
    alone = verdicts(workspace, cores=1)
    assert [each["status"] for each in alone if each["status"] != "passed"] == ["crashed", "failed"]
    workspace.write("await", "")
    assert verdicts(workspace, cores=3) == alone
