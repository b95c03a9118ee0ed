"""Faults planted in the adapters: proof that the stand-in can disagree with them."""

from functools import partial

import pytest

from ..harness import Mutation, assert_caught, run_mutations
from .machines import install


def fault(name, op, file, old, new, among=""):
    return Mutation(name, "mlu", op, f"mlu/{file}.py", old, new, among)


FFN = "x, up_weight, up_bias, down_weight, down_bias, gate_weight, gate_bias"
SWAPPED_FFN = "x, gate_weight, gate_bias, down_weight, down_bias, up_weight, up_bias"
PRODUCTS, SPARSE = "quantized_products", "sparse_attention"
LATEST = [
    fault("causal window ahead", "attention", "attention", "min(right, 0) if", "right if", "window_right:3"),
    fault("cache layout", "paged_attention", "paged_attention", "cache.transpose(1, 2).c", "cache.c"),
    fault("lengths for totals", "paged_prefill", "paged_attention", "seq_lens.cumsum(0)", "seq_lens"),
    fault("gaps in the table", "sparse_attention", SPARSE, "(indices < 0).int()", "(indices < -1).int()"),
    fault("swapped sin and cos", "rope", "layers", "in (sin, cos)", "in (cos, sin)"),
    fault("undeclared overwrite", "qk_norm_rope", "cache_writes", ', overwrites=["qkv"]', ""),
    fault("no expert for padding", "moe_permute", "experts", "experts + spare", "experts", "dropped"),
    fault("unsigned codes", "weight_only_linear", PRODUCTS, "(4, 0x88)", "(4, 0)"),
    fault("default bit size", "scaled_linear", PRODUCTS, "bias, 8, 8)", "bias, -1, 8)"),
    fault("documented state", "gated_delta_step", "recurrent", "fresh(states.mT)\n", "fresh(states).mT\n"),
    fault("default null slot", "causal_conv1d_step", "recurrent", ", null_block_id=-1", ""),
]
EARLY = [
    fault("swapped gate halves", "ffn", "layers", FFN, SWAPPED_FFN, "gated"),
    fault("the later order", "scaled_linear", PRODUCTS, "(x, x_scale, weight,", "(x, weight, x_scale,"),
    fault("smoothing on the CPU", "quantize", "quantization", "x.new_ones", "torch.ones"),
]


@pytest.fixture(scope="module")
def failures():
    return run_mutations(install, LATEST) | run_mutations(partial(install, "tmo-1.3"), EARLY)


@pytest.mark.parametrize("mutation", LATEST + EARLY, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, failures):
    assert_caught(mutation, failures[mutation])
