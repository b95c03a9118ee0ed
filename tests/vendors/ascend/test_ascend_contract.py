"""Every Ascend adapter against the stand-ins; npu's calls are bound to the schemas in Huawei's wheel."""

import pytest

from ..harness import Mutation, assert_caught, run_contract, run_mutations
from . import mindspeed_library, torch_npu_library

NPU = ["npu", "npu_infer"]
# Where CANN's source departs from an op's contract, so does the stand-in, and the failure must say why.
DEVIATIONS = ["only sets its score to -10000"]

FUSION = "_shared/ascend/fusion_attention.py"
PAGED = "_shared/ascend/paged_decode.py"
GROUPED = "_shared/ascend/grouped_matmul.py"
NPU_MUTATIONS = [
    Mutation("flipped mask", "npu", "attention", FUSION, "(~mask)", "mask"),
    Mutation("flipped causal mask", "npu", "attention", FUSION, ".triu(1)", ".tril()"),
    Mutation("flipped mask", "npu", "softmax", "npu/layers.py", "(~mask)", "mask"),
    Mutation("flipped window", "npu_infer", "paged_attention", PAGED, ") < first", ") >= first"),
    Mutation("top-left causal", "npu", "attention", FUSION, "= 0, 3, 4", "= 0, 2, 4"),
    Mutation(
        "bias before scaling",
        "npu",
        "attention",
        "npu/attention.py",
        "SLOPES = 0, 2",
        "SLOPES = 1, 2",
        "bias",
    ),
    Mutation("blind rows", "npu", "attention", "npu/attention.py", "ROWS = 2", "ROWS = 0", "empty_rows"),
    Mutation("misspelt keyword", "npu", "attention", "npu/attention.py", '"pre_tockens"', '"pre_tokens"'),
    Mutation("default scale", "npu", "paged_attention", "npu/paged.py", "scale_value=scale,", ""),
    Mutation("swapped sin and cos", "npu", "rope", "npu/layers.py", "x, cos, sin, i", "x, sin, cos, i"),
    Mutation(
        "swapped gate halves",
        "npu",
        "ffn",
        "_shared/ascend/ffn.py",
        "[gate_weight, up_weight]",
        "[up_weight, gate_weight]",
    ),
    Mutation(
        "swapped gate halves",
        "npu",
        "activation",
        "npu/layers.py",
        "activate_left=True",
        "activate_left=False",
    ),
    Mutation("mask on the CPU", "npu", "attention", FUSION, ".triu(1).to(device)", ".triu(1)"),
    Mutation("mask on the CPU", "npu", "paged_attention", PAGED, ".to(block_table.device)", ""),
    Mutation("ends on the CPU", "npu", "grouped_linear", GROUPED, ".cumsum(0)", ".cpu().cumsum(0)"),
    Mutation(
        "no such backward",
        "npu",
        "ffn",
        "npu/__init__.py",
        '"ffn", dtypes=HALVES, backward=False',
        '"ffn", dtypes=HALVES',
    ),
]
MINDSPEED_MUTATIONS = [
    Mutation("flipped mask", "mindspeed", "attention", FUSION, "(~mask)", "mask"),
    Mutation(
        "no mask", "mindspeed", "attention", "mindspeed/attention.py", "v)), masking.mask)", "v)), None)"
    ),
    Mutation(
        "no ALiBi", "mindspeed", "attention", "mindspeed/attention.py", "SLOPES if alibi else None", "None"
    ),
    Mutation("mask on the CPU", "mindspeed", "attention", FUSION, ".to(device)", ""),
    Mutation(
        "swapped sin and cos",
        "mindspeed",
        "rope",
        "mindspeed/ops.py",
        "cos.to(x.dtype), sin",
        "sin.to(x.dtype), cos",
    ),
]


@pytest.fixture(scope="module")
def npu_smoke():
    return run_contract(torch_npu_library.install, NPU)


@pytest.fixture(scope="module")
def mindspeed_smoke():
    return run_contract(mindspeed_library.install, ["mindspeed"])


@pytest.mark.libraries
def test_npu_passes_the_smoke_level(npu_smoke):
    npu_smoke.assert_conforms()


def test_mindspeed_passes_the_smoke_level(mindspeed_smoke):
    mindspeed_smoke.assert_conforms()


@pytest.mark.libraries
def test_each_npu_result_names_the_function_that_ran(npu_smoke):
    names = {each["function"] for each in npu_smoke.select(status="passed")}
    assert {f"torch_npu.{name}" for name in torch_npu_library.cann.KERNELS} <= names
    assert all(name.startswith(("torch_npu.npu_", "torch.")) for name in names)


def test_each_mindspeed_result_names_the_function_that_ran(mindspeed_smoke):
    assert all(each["function"].startswith("mindspeed.") for each in mindspeed_smoke.select(status="passed"))


def install_both():
    mindspeed_library.install()
    torch_npu_library.install()


@pytest.mark.slow
@pytest.mark.libraries
def test_the_standard_level_passes_but_for_the_known_deviations():
    # Together, so that each reference is computed once.
    run_contract(install_both, [*NPU, "mindspeed"], "standard").assert_conforms(DEVIATIONS)


@pytest.fixture(scope="module")
def npu_mutants():
    return run_mutations(torch_npu_library.install, NPU_MUTATIONS)


@pytest.fixture(scope="module")
def mindspeed_mutants():
    return run_mutations(mindspeed_library.install, MINDSPEED_MUTATIONS)


@pytest.mark.libraries
@pytest.mark.parametrize("mutation", NPU_MUTATIONS, ids=str)
def test_a_fault_planted_in_an_npu_adapter_is_caught(mutation, npu_mutants):
    assert_caught(mutation, npu_mutants[mutation])


@pytest.mark.parametrize("mutation", MINDSPEED_MUTATIONS, ids=str)
def test_a_fault_planted_in_a_mindspeed_adapter_is_caught(mutation, mindspeed_mutants):
    assert_caught(mutation, mindspeed_mutants[mutation])


@pytest.mark.libraries
def test_a_failure_that_rests_on_an_assumption_says_so(npu_mutants):
    (swapped,) = (each for each in NPU_MUTATIONS if (each.op, each.name) == ("ffn", "swapped gate halves"))
    assert (
        "assumption not yet confirmed on hardware: gated npu_ffn activates" in npu_mutants[swapped]["message"]
    )
