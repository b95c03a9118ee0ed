"""The Ascend adapters of the ops across ranks, on real gloo groups."""

import pytest

from ..groups import run_group_contract, run_group_mutation
from ..harness import Mutation, assert_caught
from .mindspeed_library import install

EXCHANGE = ("mindspeed", "pipeline_exchange", "mindspeed/pipeline.py")
MUTATIONS = [
    Mutation("swapped neighbours", *EXCHANGE, "return from_prev, from_next", "return from_next, from_prev"),
    Mutation("payload on the CPU", *EXCHANGE, "dense(to_next)", "None if to_next is None else to_next.cpu()"),
    Mutation(
        "result on the CPU",
        "npu",
        "all_gather",
        "cpu/collectives.py",
        "x.new_empty(len(x) *",
        "x.cpu().new_empty(len(x) *",
    ),
]


# npu inherits these five from cpu, whose own runs cover the standard level.
@pytest.mark.parametrize(
    ("backend", "ops", "level"),
    [
        ("npu", 5, "smoke"),
        ("mindspeed", 1, "smoke"),
        pytest.param("mindspeed", 1, "standard", marks=pytest.mark.slow),
    ],
)
def test_the_ops_across_ranks_pass(backend, ops, level):
    report = run_group_contract(install, backend, level)
    report.assert_conforms()
    assert len(report.kernels) == ops


@pytest.mark.slow
@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_exchange_is_caught(mutation):
    assert_caught(mutation, run_group_mutation(install, mutation))
