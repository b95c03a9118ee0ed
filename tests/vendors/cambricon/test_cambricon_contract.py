"""Every MLU adapter on a sample of the standard level, against each generation of the library."""

import pytest

from kconform.suite.discovery import Suites

from ..groups import run_group_contract
from ..harness import Report, Started, isolated
from . import tmo
from .machines import DEVIATION, install
from .samples import all_traits, options_of, own_kernels, sample

pytestmark = pytest.mark.slow

# No small case of the standard level has these within the vendor's limits. test_cambricon_limits has.
UNSAMPLED_OPTIONS = {("block_scaled_linear", "pow2_scales")}

IN_EVERY_MODULE = {
    "attention": "flash_attention",
    "attention_varlen": "flash_attention",
    "paged_attention": "single_query_cached_kv_attn",
    "paged_prefill": "flash_attention",
    "kv_cache_write": "reshape_paged_cache",
    "add_rms_norm": "fused_rms_norm",
    "add_rms_norm_quantize": "fused_rms_norm",
}
# Generation: the module, and for the ops whose calls differ there, the function that they must reach.
EARLIER = {
    "tmo-1.8": (
        tmo.TMO,
        IN_EVERY_MODULE
        | {
            "activation": "active",
            "mla_decode": "single_query_cached_kv_attn",
            "gated_delta_step": None,
        },
    ),
    "tmo-1.3": (
        tmo.TMO,
        IN_EVERY_MODULE
        | {
            "ffn": "ffn",
            "rope": "apply_rotary",
            "quantize": "per_token_smooth_quantize",
            "activation_quantize": "per_token_smooth_quantize",
            "scaled_linear": "smooth_quant_matmul",
            "mla_decode": None,
            "top_k_top_p": None,
        },
    ),
    "fork": (tmo.FORK, {"ffn": "ffn", "rms_norm": "fused_rms_norm", "linear": None}),
    # Last, since it stays installed, and would take the fork's place.
    "plugin": (
        tmo.PLUGIN,
        {
            "paged_attention": "single_query_cached_kv_attn",
            "rope": "rotary_embedding",
            "quantize": "scaled_quantize",
            "scaled_linear": "scaled_matmul",
        },
    ),
}


def report_of(suites, name, traits, wanted):
    backend = Started(suites, name)
    kernels = [each for each in own_kernels(suites, backend) if wanted(each.op)]
    results = [result for each in kernels for result in sample(suites, each, backend.check, traits)]
    return Report([(name, each.op) for each in kernels], results)


def run_every_generation():
    install()
    suites, reports, taken = Suites(), {}, set()
    for name in ("mlu", "mlu_precise", "mlu_training"):
        reports[name] = report_of(suites, name, all_traits, lambda op: op != "ffn")  # 1.12 has dropped it
    for kernel in own_kernels(suites, Started(suites, "mlu")):
        op = suites.op(kernel.op)
        taken |= {(op.name, each) for each in op.optional if kernel.takes(each, op.opt_in)}
    for generation, (_, functions) in EARLIER.items():
        tmo.install(generation)
        reports[generation] = report_of(suites, "mlu", options_of, functions.__contains__)
    return reports, taken


@pytest.fixture(scope="module")
def runs():
    return isolated(run_every_generation)


@pytest.mark.parametrize("backend", ["mlu", "mlu_precise", "mlu_training"])
def test_the_latest_library_conforms(runs, backend):
    runs[0][backend].assert_conforms([DEVIATION])


def test_every_option_and_every_function_has_passed(runs):
    reports, taken = runs
    passed = [each for report in reports.values() for each in report.select(status="passed")]
    assert taken - {(each["op"], name) for each in passed for name in each["options"]} <= UNSAMPLED_OPTIONS
    reached = {name.rpartition(".")[2] for each in passed for name in each["function"].split(", ")}
    assert reached >= {*tmo.LATEST, *tmo.triton_ops.EXPORTED}


def test_only_the_kernels_without_a_backward_decline_it(runs):
    rule = runs[0]["mlu"].select(op="gated_delta_rule", status="passed")
    declining = {each["function"] for each in rule if "backward_declined" in each}
    assert declining == {f"{tmo.TRITON}.fused_recurrent_gated_delta_rule"}
    convolution = runs[0]["mlu_training"].select(status="passed")
    declined = {each["case"] for each in convolution if "backward_declined" in each}
    assert declined
    assert all("final_state_grad" in each for each in declined)


@pytest.mark.parametrize("generation", EARLIER)
def test_an_earlier_library_passes_through_its_own_functions_and_declines_the_rest(runs, generation):
    report, (module, functions) = runs[0][generation], EARLIER[generation]
    report.assert_no_findings()
    for op, function in functions.items():
        passed = {each["function"] for each in report.select(op=op, status="passed")}
        assert report.select(op=op)
        assert f"{module}.{function}" in passed if function else not passed, op


def test_a_release_between_the_known_ones_gets_the_options_that_it_has(runs):
    report = runs[0]["tmo-1.8"]
    passed = {(each["op"], name) for each in report.select(status="passed") for name in each["options"]}
    assert passed >= {("paged_attention", "sinks"), ("attention", "return_lse"), ("activation", "alpha")}
    reasons = {each["message"] for each in report.select(status="unsupported")}
    assert "flash_attention has no sink in this release" in reasons


def test_the_ops_across_ranks_pass():
    report = run_group_contract(install, "mlu")
    report.assert_conforms()
    assert len(report.kernels) >= 5
