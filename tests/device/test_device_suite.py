"""torch's own kernels on the emulated device: the engine must find nothing that is not there."""

from contextlib import closing

import pytest
from emulated import SUITE, run

from kconform.backend import PROMISES
from kconform.contract.inputs import operands
from kconform.contract.layouts import FAR, applies
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

pytestmark = pytest.mark.slow

SUITES = Suites([SUITE])
# torch's kernels for these read lengths or masks on the host.
WAITING = ["grouped_linear", "kv_cache_write"]
# One for each way of describing a batch, and ops with updated operands, choices and random numbers.
SAFE = ["rms_norm", "quantize", "paged_attention", "moe_topk", "repetition_penalty", "gather", "dropout"]


@pytest.fixture(scope="module")
def cases():
    """One smoke case of each of those ops."""
    selection = Selection(level="smoke", ops=[*WAITING, *SAFE, "all_reduce"])
    return {case.op: case for case in load_cases(SUITES, selection)}


def results_of(cases, **options):
    with closing(BackendRunner(SUITES, "cpu", RunnerOptions(device="emu:0", **options))) as runner:
        return {case.op: runner.run(case) for case in cases}


def test_the_smoke_level_passes_and_says_that_it_was_emulated(workspace):
    run(workspace, "--backend", "cpu", "--level", "smoke", device="emu:1").expect(0, "is a stand-in")
    assert {each["status"] for each in workspace.results("out/cpu.jsonl").values()} == {"passed"}
    assert "**emulated:** the device is a stand-in" in (workspace.root / "out/summary.md").read_text("utf-8")


def test_right_kernels_pass_with_far_rows_among_other_calls_and_on_other_streams(cases):
    def harder(case):
        op = SUITES.op(case.op)
        described = {} if op.group_size(case.shapes) else operands(op, case.settings())
        far = [name for name, each in described.items() if applies(FAR, each.shape)]
        return case.changed(op, after={}, layouts=dict.fromkeys(far[:1], FAR))

    results = results_of(map(harder, cases.values()), no_fallback=True)
    assert {op: each["message"] for op, each in results.items() if each["status"] != "passed"} == {}


def test_only_kernels_that_wait_for_the_device_decline_a_promise(cases):
    results = results_of((cases[op] for op in [*WAITING, *SAFE]), promises=PROMISES)
    others = {op: each["status"] for op, each in results.items() if each["status"] != "passed"}
    assert others == dict.fromkeys(WAITING, "unsupported")
    assert all("cannot be captured" in results[op]["message"] for op in WAITING)
    assert results["rms_norm"]["promises"] == dict.fromkeys(PROMISES, "kept")
