"""The vLLM adapters against the stand-in, and proof that those tests notice a faulty adapter."""

from functools import partial

import pytest

from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

from ..groups import run_group_contract
from ..harness import Mutation, assert_caught, run_mutations
from .library import MIDDLE, OLD
from .machines import install
from .sampled import run_sample

# The ops whose calls differ between vLLM's releases, GPUs or builds.
OLDER = ["rms_norm", "add_rms_norm", "rope", "moe_topk", "paged_attention"]
BLACKWELL = ["paged_attention", "mla_decode", "block_quantize", "block_scaled_linear"]
ON_CPU = ["rms_norm", "add_rms_norm", "activation", "linear", "scaled_linear", "quantize", "rope", "sample"]
ON_CPU += ["attention", "paged_attention", "mla_decode", "fused_moe", "gated_delta_rule", "ssm_step"]
ON_CPU += ["top_k_top_p"]
# The other ops of vllm_triton have the adapters of vllm.
TRITON = ["attention", "paged_attention", "paged_prefill", "kv_cache_write", "merge_attention", "mla_decode"]
TRITON += ["rms_norm", "softmax", "reduce", "cross_entropy", "linear", "batched_matmul", "grouped_linear"]
TRITON += ["quantize", "block_quantize", "scaled_linear", "block_scaled_linear", "scaled_grouped_linear"]


def planted(name, op, file, old, new, among=""):
    return Mutation(name, "vllm", op, f"vllm/{file}.py", old, new, among)


MUTATIONS = [
    planted("flipped causal mask", "attention_varlen", "attention", "causal=causal", "causal=not causal"),
    planted("lost sinks", "paged_prefill", "attention", 'options["s_aux"] =', "_ =", "sinks"),
    planted("swapped sin and cos", "rope", "rotary", "[cos, sin], dim", "[sin, cos], dim"),
    planted("undeclared overwrite", "rope", "rotary", 'overwrites=["x"], ', ""),
    planted("numbers on the CPU", "rope", "base", ", device=rows.device", ""),
    planted("row-major weight", "scaled_linear", "products", "(weight).t()", "(weight).t().contiguous()"),
    planted("scale per tensor", "quantize", "quantization", "dynamic=True", "dynamic=False"),
    planted("a slot taken for none", "gated_delta_step", "recurrent", "slots + 1", "slots + 0"),
    planted("unreported padding", "moe_permute", "experts", "ids < 0, -1", "ids < -1, -1", "dropped"),
    Mutation("cache layout", "vllm_paged", "kv_cache_write", "vllm_paged.py", "2, 3, 1).c", "2, 1, 3).c"),
]


@pytest.fixture(scope="module")
def hopper():
    return run_sample(install, "vllm")


def functions(report, op):
    return {each["function"].rpartition(".")[2] for each in report.select(op=op, status="passed")}


def test_each_adapter_passes_and_names_the_function_that_ran(hopper):
    hopper.assert_conforms()
    assert len(hopper.kernels) > 40
    assert all(
        each["function"].startswith(("vllm.", "torch.ops._C.")) for each in hopper.select(status="passed")
    )


def test_hopper_runs_flash_attention_3_and_falls_back_for_alibi(hopper):
    for each in hopper.select(op="paged_attention", status="passed"):
        assert each["function"].endswith("2)" if "alibi" in each["case"] else "3)")
    assert len(functions(hopper, "paged_attention")) == 2


def test_blackwell_runs_flash_attention_4_and_its_own_kernels():
    report = run_sample(partial(install, capability=(10, 0)), "vllm", BLACKWELL)
    report.assert_conforms()
    assert "flash_attn_varlen_func (FlashAttention 4)" in functions(report, "paged_attention")
    assert "scaled_fp4_quant" in functions(report, "block_quantize")
    assert "cutlass_scaled_fp4_mm" in functions(report, "block_scaled_linear")


def test_the_triton_adapters_pass():
    run_sample(install, "vllm_triton", TRITON).assert_conforms()


def test_the_adapters_of_the_cpu_build_pass():
    run_sample(partial(install, build="cpu"), "vllm", ON_CPU, "cpu").assert_conforms()


@pytest.mark.parametrize(("release", "version"), [(OLD, 2), (MIDDLE, 3)])
def test_earlier_releases_pass(release, version):
    report = run_sample(partial(install, release), "vllm", OLDER)
    report.assert_conforms()
    assert f"flash_attn_varlen_func (FlashAttention {version})" in functions(report, "paged_attention")
    run_sample(partial(install, release), "vllm_paged").assert_conforms()


@pytest.mark.slow
def test_the_custom_all_reduce_passes():
    cases = load_cases(Suites(), Selection(ops=["all_reduce"]))
    sums = [each for each in cases if each.shapes["ranks"] == 2 and each.params["reduce"] == "sum"]
    vectors = [each for each in sums if each.shapes["hidden"] % 8 == 0 and each.shapes["rows"] > 0]
    run_group_contract(install, "vllm", cases=[sums[0], *vectors[:4]]).assert_conforms()


@pytest.fixture(scope="module")
def mutants():
    return run_mutations(install, MUTATIONS)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, mutants):
    assert_caught(mutation, mutants[mutation])
