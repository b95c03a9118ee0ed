"""No core asks for what a vendor's library documents that it lacks: its adapter would decline the case.

The adapters run against the stand-ins, so this says nothing of any hardware.
"""

import pytest

from kconform.checks.examine import check_kernel
from kconform.contract.inputs import footprint
from kconform.suite.discovery import Suites
from kconform.suite.profiles import load_profile
from kconform.verdict.oracle import RecentOracles
from kconform.worker.loading import load_backend
from vendors.harness import Started, isolated

INFERENCE, TRAINING, TENSOR_OPS = "llm-inference-1", "llm-training-1", "tensor-ops-1"
_MOST_ELEMENTS = 1 << 18


def install_cuda():
    from vendors.cuda.machines import install

    install()


def install_vllm():
    from vendors.vllm.machines import install

    install()


def install_ascend():
    from vendors.ascend import torch_npu_library

    torch_npu_library.install()


def install_cambricon():
    from vendors.cambricon.machines import install

    install()


def sample(suites, profile, dtype):
    """The cheapest cases that meet every option and layout, and both ends of every size."""
    costs = {
        each.case.id: (each.case.cost(footprint(suites.op(each.case.op), each.case.settings())), each.case)
        for each in load_profile(suites, profile).requirements(dtype)
    }
    cases = [
        case for cost, case in sorted(costs.values(), key=lambda each: each[0]) if cost <= _MOST_ELEMENTS
    ]
    chosen = {}
    for case in cases:
        for setting in (*case.params.items(), *case.layouts.items(), ("backward", case.backward)):
            chosen.setdefault((case.op, *setting), case)
        for name in case.shapes:
            for end in (min, max):
                best = chosen.get((case.op, name, end), case)
                chosen[case.op, name, end] = end(best, case, key=lambda each: each.shapes[name])
    return sorted({case.id: case for case in chosen.values()}.values(), key=lambda case: case.id)


def outcomes(install, claims):
    """By backend and profile: the ops that passed, and the cases that did not."""
    suites, oracles, found = Suites(), RecentOracles(), {}
    if install:
        install()
    for name, profile, dtype in claims:
        kernels = (Started(suites, name) if install else load_backend(suites, name)).kernels
        passed, others = found.setdefault((name, profile), (set(), {}))
        for case in sample(suites, profile, dtype):
            if (kernel := kernels.get(case.op)) and kernel.backend == name:
                oracle = oracles.get(suites.op(case.op), case)
                result = check_kernel(kernel, oracle, case, figures=False, repeat="never")
                if result["status"] == "passed" and not result.get("forward_only"):
                    passed.add(case.op)
                else:
                    others[case.id] = result["message"] or "no backward"
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("install", "claims", "least_ops", "left_to_others"),
    [
        (None, [("cpu", each, "float16") for each in (INFERENCE, TRAINING, TENSOR_OPS)], 33, ()),
        (install_vllm, [("vllm", INFERENCE, "bfloat16")], 11, ["vLLM leaves this product to torch"]),
        (install_cambricon, [("mlu", INFERENCE, "float16"), ("mlu", TENSOR_OPS, "bfloat16")], 13, ()),
        (
            install_cuda,
            [("flashinfer", INFERENCE, "bfloat16"), ("flash_attn", TRAINING, "bfloat16")],
            17,
            ["does not take bias", "only activation kernel is gated silu"],
        ),
        pytest.param(
            install_ascend,
            [
                ("npu", INFERENCE, "bfloat16"),
                ("npu_infer", INFERENCE, "float16"),
                ("npu", TRAINING, "float16"),
            ],
            18,
            (),
            marks=pytest.mark.libraries,
        ),
    ],
    ids=["cpu", "vllm", "cambricon", "cuda", "ascend"],
)
def test_the_library_takes_a_sample_of_the_core(install, claims, least_ops, left_to_others):
    found = isolated(outcomes, install, claims).values()
    others = {case: message for _, each in found for case, message in each.items()}
    assert not {
        case: text for case, text in others.items() if not any(map(text.__contains__, left_to_others))
    }
    assert sum(len(passed) for passed, _ in found) >= least_ops
