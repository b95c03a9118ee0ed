"""Every CUDA adapter against the stand-ins, on a sample of the standard cases, and captured in a graph.

Each run has one test, so that parallel workers do not repeat it.
"""

from functools import partial

import pytest

from kconform.suite.discovery import Suites
from kconform.worker.loading import load_backend

from ..groups import run_group_contract
from ..harness import Report
from .gpu_standin import install_runtime
from .machines import FUSED, install
from .sampled import run_sample

ON_BLACKWELL = {
    "flash_attn_4": ["mla_decode", "sparse_attention"],
    "flashinfer": ["block_quantize", "causal_conv1d", "causal_conv1d_step", "block_scaled_linear"],
    "cuda_gemm": ["block_scaled_linear"],
}
# torch's FlashAttention has no mask, and one head size.
NEVER_ACCEPTED = {("cuda_flash", "attention"): {"window", "alibi_slopes", "mask", "bias", "v_dim"}}


def test_the_kernels_of_cpu_stay_on_the_device_and_name_torchs_choice():
    report = run_sample(install, ["cuda"], layouts=False)
    report.assert_conforms()
    chosen = {each.get("function", "").partition(" (")[2] for each in report.results}
    assert {"FLASH_ATTENTION)", "EFFICIENT_ATTENTION)"} <= chosen
    in_graphs = {(each["op"], each["promises"]["graph_safe"]) for each in report.results}
    assert {("grouped_linear", "unsupported"), ("adamw", "kept"), ("moe_permute", "kept")} <= in_graphs


@pytest.mark.slow
def test_the_ops_across_ranks_pass():
    report = run_group_contract(install_runtime, "cuda")
    report.assert_conforms()
    assert len(report.kernels) >= 5


def assert_every_option_passed(report):
    suites = Suites()
    for backend, name in report.kernels:
        op, kernel = suites.op(name), load_backend(suites, backend).kernels[name]
        taken = {option for option in op.optional if kernel.takes(option, op.opt_in)}
        results = report.select(backend=backend, op=name, status="passed")
        passed = {option for each in results for option in each["options"]}
        assert taken - passed == NEVER_ACCEPTED.get((backend, name), set()), (backend, name)


@pytest.mark.slow
def test_each_fused_adapter_passes_with_each_of_its_options():
    hopper = run_sample(install, FUSED)
    results = list(hopper.results)
    for name, ops in ON_BLACKWELL.items():
        results += run_sample(partial(install, (10, 0)), [name], ops).results
    report = Report(hopper.kernels, [each for each in results if each["status"] != "xfailed"])
    report.assert_conforms()
    assert_every_option_passed(report)
    assert {each["op"] for each in hopper.select(status="xfailed")} == {"cross_entropy"}
    for each in report.select(status="passed"):
        library = "torch." if each["backend"].startswith("cuda") else each["backend"].strip("_34")
        if each["promises"]["graph_safe"] == "unsupported":
            assert "k_scale" in each["options"], each
        else:
            assert each["function"].startswith(library), each
