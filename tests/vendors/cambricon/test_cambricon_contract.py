"""Every MLU adapter against each generation of the library, and proof that this notices a faulty one."""

from functools import cache, partial

import pytest

from ..harness import Mutation, assert_caught, run_contract, run_mutations
from .machines import install

IN_ALL = {
    "attention": "flash_attention",
    "attention_varlen": "flash_attention",
    "paged_attention": "single_query_cached_kv_attn",
    "kv_cache_write": "reshape_paged_cache",
    "rms_norm": "fused_rms_norm",
    "add_rms_norm": "fused_rms_norm",
}
LATEST = IN_ALL | {
    "layer_norm": "fused_layer_norm",
    "rope": "apply_rotary",
    "activation": "active",
    "linear": "matmul",
    "grouped_linear": "group_gemm",
    "moe_topk": "moe_softmax_topk",
    "quantize": "scaled_quantize",
    "scaled_linear": "scaled_matmul",
}
EARLIER = {"ffn": "ffn", "quantize": "per_token_smooth_quantize", "scaled_linear": "smooth_quant_matmul"}
# Generation: the module, and the function that each op must reach there.
FUNCTIONS = {
    "tmo-1.12": ("torch_mlu_ops", LATEST),
    "tmo-1.3": ("torch_mlu_ops", LATEST | EARLIER),
    "plugin": ("vllm_mlu._mlu_ops", LATEST | {"rope": "rotary_embedding"}),
    "fork": ("vllm._mlu_ops", IN_ALL | {"ffn": "ffn"}),
}

LAYERS, ATTENTION, QUANTIZATION = "mlu/layers.py", "mlu/attention.py", "mlu/quantization.py"
FFN = "x, up_weight, up_bias, down_weight, down_bias, gate_weight, gate_bias"
SWAPPED_FFN = "x, gate_weight, gate_bias, down_weight, down_bias, up_weight, up_bias"
MUTATIONS = [
    Mutation(
        "flipped causal mask",
        "mlu",
        "attention",
        ATTENTION,
        "*most, scale, causal",
        "*most, scale, not causal",
    ),
    Mutation("flipped window", "mlu", "attention", ATTENTION, "causal, left, right)", "causal, right, left)"),
    Mutation(
        "swapped sin and cos", "mlu", "rope", LAYERS, "(sin), full_width(cos)", "(cos), full_width(sin)"
    ),
    Mutation("tables doubled wrongly", "mlu", "rope", LAYERS, "-1 if interleaved else -2", "-2"),
    Mutation("undeclared overwrite", "mlu", "rope", LAYERS, ', overwrites=["x"]', ""),
    Mutation("swapped gate halves", "mlu", "ffn", LAYERS, FFN, SWAPPED_FFN, among="gated"),
    Mutation(
        "swapped gate halves",
        "mlu",
        "activation",
        LAYERS,
        "(x.contiguous(), mode, gated)",
        "(x.roll(x.shape[-1] // 2, -1), mode, gated)",
        among="gated",
    ),
    Mutation("shift before the norm", "mlu", "layer_norm", LAYERS, "dense(beta), None", "None, dense(beta)"),
    Mutation("cache layout", "mlu", "paged_attention", ATTENTION, "cache.transpose(1, 2).c", "cache.c"),
    Mutation("int64 slots", "mlu", "kv_cache_write", ATTENTION, "int32(slots)", "slots"),
    Mutation("the later order", "mlu", "scaled_linear", QUANTIZATION, "(a, a_scale, b,", "(a, b, a_scale,"),
    Mutation(
        "lengths on the CPU", "mlu", "attention", "_shared/layouts.py", "starts.to(tensor.device)", "starts"
    ),
    Mutation("smoothing on the CPU", "mlu", "quantize", QUANTIZATION, "x.new_ones", "torch.ones"),
]


@cache
def smoke(generation):
    return run_contract(partial(install, generation), ["mlu"])


@pytest.mark.parametrize("generation", FUNCTIONS)
def test_each_generation_passes_through_its_own_functions_and_is_refused_the_rest(generation):
    report = smoke(generation)
    report.assert_no_findings()
    module, functions = FUNCTIONS[generation]
    for _, op in report.kernels:
        passed = {each["function"] for each in report.select(op=op, status="passed") if not each.get("weak")}
        if op in functions:
            assert passed == {f"{module}.{functions[op]}"}
        else:
            assert not passed
            assert any(f"{module} has no" in each["message"] for each in report.select(op=op))


def test_no_adapter_goes_untested():
    smoke("tmo-1.3").assert_conforms()


@pytest.fixture(scope="module")
def mutants():
    return run_mutations(partial(install, "tmo-1.3"), MUTATIONS)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, mutants):
    assert_caught(mutation, mutants[mutation])
