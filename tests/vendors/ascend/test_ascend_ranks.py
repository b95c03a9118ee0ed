"""The Ascend adapters of the ops across ranks, on real gloo groups."""

from functools import partial

import pytest

from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

from ..groups import run_group_contract, run_group_mutation
from ..harness import Mutation, assert_caught
from . import mindspeed_library, torch_npu_library
from .sample import NARROW_SHAPES, cases_of, suites

EXCHANGE = ("mindspeed", "pipeline_exchange", "mindspeed/pipeline.py")
MUTATIONS = [
    Mutation("swapped neighbours", *EXCHANGE, "return from_prev, from_next", "return from_next, from_prev"),
    Mutation("payload on the CPU", *EXCHANGE, "dense(to_next)", "None if to_next is None else to_next.cpu()"),
]


def on_two_ranks(*ops):
    cases = load_cases(suites(), Selection(level="smoke", ops=list(ops)))
    return [case for case in cases if case.shapes["ranks"] == 2]


@pytest.mark.libraries
def test_npus_ops_across_ranks_pass():
    fused = "linear_reduce_scatter"
    cases = on_two_ranks("collectives", "all_reduce_rms_norm", fused) + cases_of(fused, NARROW_SHAPES[fused])
    report = run_group_contract(torch_npu_library.install_hccl, "npu", cases=cases)
    report.assert_conforms()
    assert len(report.kernels) == 7


def test_mindspeeds_exchange_passes():
    run_group_contract(mindspeed_library.install, "mindspeed").assert_conforms()


def test_it_passes_without_the_keywords_that_came_after_2_1_0():
    install = partial(mindspeed_library.install, release="2.1.0")
    run_group_contract(install, "mindspeed", cases=on_two_ranks("pipeline_exchange")).assert_conforms()


@pytest.mark.slow
@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_exchange_is_caught(mutation):
    assert_caught(mutation, run_group_mutation(mindspeed_library.install, mutation))
