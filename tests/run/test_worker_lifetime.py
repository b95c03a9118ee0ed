"""Workers, driven without pytest in between."""

import psutil
import pytest
from toy_suite import install, sibling

from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.worker import process


@pytest.fixture
def start(workspace):
    runners = []

    def start(backend, timeout=60):
        suites = Suites([workspace.root / "toy"])
        runners.append(BackendRunner(suites, backend, RunnerOptions(timeout=timeout, cache=False)))
        return runners[-1], load_cases(suites, Selection([workspace.root / "toy"]))

    yield start
    for runner in runners:
        runner.close()


def memory_of_children():
    return max(child.memory_info().rss for child in psutil.Process().children(recursive=True))


def test_a_worker_that_leaks_is_replaced(workspace, start):
    install(workspace, ["none", *["leak"] * 7])
    runner, (first, *leaking) = start("unruly")
    runner.run(first)
    before = memory_of_children()
    for case in leaking:
        assert runner.run(case)["status"] == "passed"
        assert memory_of_children() - before < 1200 << 20


def test_a_case_that_passes_but_poisons_others_takes_the_blame(workspace, start):
    install(workspace, ["none", "poison_others", "none", "none"])
    runner, cases = start("unruly")
    results = [runner.run(case) for case in cases]
    assert [result["status"] for result in results] == ["passed", "failed", "passed", "passed"]
    assert f"after it, {cases[0].id}, which had passed, failed raised" in results[1]["message"]


def test_with_no_earlier_pass_to_try_again_the_next_case_names_the_culprit(workspace, start):
    install(workspace, ["poison_others", "none", "none"])
    runner, cases = start("unruly")
    results = [runner.run(case) for case in cases]
    assert [result["status"] for result in results] == ["passed", "failed", "passed"]
    assert f"the one before it was {cases[0].id}" in results[1]["message"]


def test_a_backend_that_hangs_at_import_cannot_start(workspace, start, monkeypatch):
    monkeypatch.setattr(process, "_START_SECONDS", 1)
    install(workspace)
    sibling(workspace, "stuck", "unruly.hang()")
    runner, [case] = start("stuck", timeout=1)
    assert "did not finish within 1 s while starting" in runner.info["unavailable"]
    assert runner.run(case)["status"] == "not_run"


def test_defaults_that_a_backend_sets_hold_for_its_kernels_only(workspace, start):
    install(workspace, widths=(7, 8))
    body = """
import torch
torch.set_default_dtype(torch.float16)
torch.set_default_device("meta")
torch.set_grad_enabled(False)
@backend.kernel("gate")
def gate(x, weight):
    assert torch.empty(0).dtype == torch.float16 and torch.empty(0).is_meta
    return torch.nn.functional.silu(x) * weight
"""
    sibling(workspace, "opinionated", body)
    runner, cases = start("opinionated")
    assert [runner.run(case)["message"] for case in cases] == ["", ""]


def test_a_run_goes_on_after_its_supervisor_is_killed(workspace, start):
    install(workspace, widths=(7, 8))
    runner, cases = start("tame")
    assert runner.run(cases[0])["status"] == "passed"
    [supervisor] = [each for each in psutil.Process().children() if "supervisor" in " ".join(each.cmdline())]
    workers = supervisor.children()
    supervisor.kill()
    psutil.wait_procs(workers, timeout=1)
    assert runner.run(cases[1])["status"] == "passed"
