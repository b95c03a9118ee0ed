"""The vLLM adapters against the stand-in, and proof that those tests notice a faulty adapter."""

from functools import partial

import pytest

from ..harness import Mutation, assert_caught, run_contract, run_mutations
from .library import MIDDLE, OLD
from .machines import install

# The ops whose calls differ between vLLM's releases.
CHANGED = ["rms_norm", "add_rms_norm", "rope", "moe_topk", "paged_attention", "kv_cache_write"]

LAYERS, ATTENTION = "vllm/layers.py", "vllm/attention.py"
MUTATIONS = [
    Mutation(
        "flipped causal mask", "vllm", "attention_varlen", ATTENTION, "causal=causal", "causal=not causal"
    ),
    Mutation("swapped sin and cos", "vllm", "rope", LAYERS, "[cos, sin]", "[sin, cos]"),
    Mutation("is_neox reversed", "vllm", "rope", LAYERS, "not interleaved", "interleaved"),
    Mutation(
        "swapped gate halves",
        "vllm",
        "activation",
        LAYERS,
        "(out, x.contiguous())",
        "(out, x.roll(out.shape[-1], -1))",
    ),
    Mutation("undeclared overwrite", "vllm", "rope", LAYERS, 'overwrites=["x"], ', ""),
    Mutation(
        "row-major weight",
        "vllm",
        "scaled_linear",
        "vllm/quantization.py",
        "(weight).t()",
        "(weight).t().contiguous()",
    ),
    Mutation("scale per tensor", "vllm", "quantize", "vllm/quantization.py", "dynamic=True", "dynamic=False"),
    Mutation(
        "cache layout",
        "vllm_paged",
        "paged_attention",
        "vllm_paged.py",
        "permute(0, 2, 3, 1).c",
        "permute(0, 2, 1, 3).c",
    ),
    Mutation("positions on the CPU", "vllm", "rope", LAYERS, "len(table), device=x.device", "len(table)"),
    Mutation(
        "lengths on the CPU", "vllm", "attention", "_shared/layouts.py", "starts.to(tensor.device)", "starts"
    ),
]


def test_each_adapter_passes_the_smoke_level_and_names_its_function():
    smoke = run_contract(install, ["vllm"])
    smoke.assert_conforms()
    assert all(
        each["function"].startswith(("vllm.", "torch.ops._C.")) for each in smoke.select(status="passed")
    )


@pytest.mark.parametrize("release", [OLD, MIDDLE])
def test_earlier_releases_pass_the_smoke_level(release):
    run_contract(partial(install, release), ["vllm", "vllm_paged"], ops=CHANGED).assert_conforms()


@pytest.fixture(scope="module")
def mutants():
    return run_mutations(partial(install, MIDDLE), MUTATIONS)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, mutants):
    assert_caught(mutation, mutants[mutation])
