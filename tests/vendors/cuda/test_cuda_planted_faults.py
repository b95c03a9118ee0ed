"""Proof that the contract tests notice a faulty adapter."""

from ..harness import Mutation, assert_caught
from .machines import install
from .sampled import run_planted

FORCED, FLASH, GEMM = "_shared/forced_sdpa.py", "flash_attn.py", "cuda_gemm.py"
PLANNING, PAGED = "flashinfer/planning.py", "flashinfer/paged.py"
CALL = "return F.scaled_dot_product_attention(**arguments | ending)"
NO_ZEROS = f"{CALL}.where({CALL.removeprefix('return ')} != 0, 1)"
BLIND = Mutation("no zeros", "cuda_cudnn", "attention", FORCED, CALL, NO_ZEROS, "empty_rows")
MUTATIONS = [
    BLIND,
    Mutation(
        "causal too often", "cuda_flash", "attention", FORCED, "causal and plain and", "causal and plain or"
    ),
    Mutation("padded lse", "cuda_efficient", "attention", FORCED, "[..., : query.shape[2]]", ""),
    Mutation("top left", "cuda_efficient", "attention_varlen", "cuda_efficient.py", "= 0, 2", "= 0, 0"),
    Mutation("lengths on the CPU", "cuda_flash", "paged_attention", "cuda_flash.py", ", device=q.device", ""),
    Mutation(
        "swapped halves of a byte",
        "cuda_gemm",
        "weight_only_linear",
        GEMM,
        "weight << 4 | weight >> 4",
        "weight",
    ),
    Mutation("row-major scales", "cuda_gemm", "block_scaled_linear", GEMM, "fresh(x_scale.T).T", "x_scale"),
    Mutation(
        "swapped sin and cos", "flash_attn", "rope", FLASH, "cos.flatten(0, 1), sin", "sin.flatten(0, 1), cos"
    ),
    Mutation("heads first", "flash_attn", "attention_varlen", FLASH, "signed_lse(lse).T", "signed_lse(lse)"),
    Mutation(
        "no causal mask", "flash_attn_3", "paged_prefill", "flash_attn_3.py", "causal=True", "causal=False"
    ),
    Mutation("no sinks", "flash_attn_4", "paged_attention", "flash_attn_4.py", "sink=sinks", "sink=None"),
    Mutation("lse in base 2", "flashinfer", "mla_decode", PLANNING, "lse * math.log(2)", "lse"),
    Mutation(
        "eager plan in a graph",
        "flashinfer",
        "paged_attention",
        PLANNING,
        "self._in_graphs.run",
        "self._eager.run",
    ),
    Mutation(
        "new wrapper for each plan",
        "flashinfer",
        "paged_prefill",
        PLANNING,
        "self._settings = settings",
        "pass",
    ),
    Mutation(
        "whole last pages",
        "flashinfer",
        "paged_attention",
        PAGED,
        "seq_lens - (pages - 1)",
        "pages * block - (pages - 1)",
    ),
    Mutation("gate first", "flashinfer", "fused_moe", "flashinfer/experts.py", "gate_up.shape[1] // 2", "0"),
    Mutation(
        "keys first", "flashinfer", "gated_delta_rule", "flashinfer/recurrent.py", "y, state.mT", "y, state"
    ),
]


def test_each_planted_fault_is_caught():
    failures = run_planted(install, MUTATIONS)
    for mutation, failure in failures.items():
        assert_caught(mutation, failure)
        assert (failure["check"] == "graph_safe") == ("plan" in mutation.name), failure
    assert "gives zeros for a query that sees no key" in failures[BLIND]["message"]
