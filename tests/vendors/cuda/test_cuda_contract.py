"""Every CUDA adapter against the stand-ins, and proof that those tests notice a faulty adapter."""

import pytest

from ..harness import Mutation, assert_caught, run_contract, run_mutations
from .machines import FUSED, install

FLASH = "flash_attn.py"
FORCED, SDPA = "_shared/forced_sdpa.py", "sdpa_arguments(q, k, v, scale, causal, window, alibi_slopes, "
MUTATIONS = [
    Mutation(
        "flipped mask",
        "cuda_efficient",
        "attention",
        FORCED,
        f"{SDPA}mask",
        f"{SDPA}mask if mask is None else ~mask",
    ),
    Mutation(
        "no causal mask",
        "cuda_flash",
        "attention",
        FORCED,
        "causal_lower_right(q.shape[2], k.shape[2])",
        "None",
    ),
    Mutation(
        "flipped window",
        "flash_attn",
        "attention",
        "_shared/flash_attention.py",
        "return left, right",
        "return right, left",
    ),
    Mutation(
        "swapped sin and cos",
        "flash_attn",
        "rope",
        FLASH,
        "x, cos.flatten(0, 1), sin",
        "x, sin.flatten(0, 1), cos",
    ),
    Mutation(
        "swapped gate halves", "flash_attn", "activation", FLASH, "chunk(2, dim=-1)", "chunk(2, dim=-1)[::-1]"
    ),
    Mutation("lengths on the CPU", "cuda_flash", "paged_attention", "cuda_flash.py", ", device=q.device", ""),
    Mutation(
        "lengths on the CPU",
        "flash_attn",
        "paged_attention",
        FLASH,
        "seq_lens.contiguous()",
        "seq_lens.cpu()",
    ),
    Mutation(
        "ends on the CPU", "cuda_gemm", "grouped_linear", "cuda_gemm.py", "offs=ends", "offs=ends.cpu()"
    ),
]
CALL = "return _call(kernel, arguments)"
BLIND = Mutation(
    "no zeros",
    "cuda_efficient",
    "attention",
    FORCED,
    CALL,
    f"{CALL}.where(_call(kernel, arguments) != 0, 1)",
    "empty_rows",
)


@pytest.fixture(scope="module")
def smoke():
    return run_contract(install, ["cuda", *FUSED])


def test_each_adapter_passes_the_smoke_level(smoke):
    smoke.assert_conforms()


@pytest.mark.parametrize(
    ("backend", "prefixes"),
    [
        ("cuda", "torch."),
        ("cuda_gemm", "torch."),
        ("flash_attn", "flash_attn."),
    ],
)
def test_each_result_names_the_function_that_ran(smoke, backend, prefixes):
    assert all(
        each["function"].startswith(prefixes) for each in smoke.select(backend=backend, status="passed")
    )


@pytest.mark.parametrize("kernel", ["flash", "efficient", "cudnn"])
def test_a_forced_kernel_is_named(smoke, kernel):
    (name,) = {
        each["function"] for each in smoke.select(backend=f"cuda_{kernel}", op="attention", status="passed")
    }
    assert name.endswith(f"({kernel.upper()}_ATTENTION)")


@pytest.fixture(scope="module")
def mutants():
    return run_mutations(install, [*MUTATIONS, BLIND])


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, mutants):
    assert_caught(mutation, mutants[mutation])


def test_a_failure_that_rests_on_an_assumption_says_so(mutants):
    assert "gives zeros for a query that sees no key" in mutants[BLIND]["message"]
