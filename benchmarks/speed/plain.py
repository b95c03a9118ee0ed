"""What users have today: parametrized pytest, a float64 reference and assert_close. run.py runs it."""

import json
import os
import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

KERNELS = runpy.run_path(str(Path(__file__).parent / "backends" / "_kernels.py"))
CASES = json.loads(Path(os.environ["PLAIN_CASES"]).read_text())
TOLERANCE = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.5}


def attention(q, k, v, scale, causal):
    scores = q @ k.mT * scale
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v


REFERENCES = {
    "attention": attention,
    "linear": F.linear,
    "ffn": lambda x, up_weight, down_weight, gate_weight: (
        (F.silu(x @ up_weight.T) * (x @ gate_weight.T)) @ down_weight.T
    ),
    "rms_norm": lambda x, weight, eps: x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight,
    "rope": KERNELS["rope"],
}


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_kernel(case):
    torch.manual_seed(0)
    dtype = getattr(torch, case["dtype"])
    inputs = {
        name: (torch.randn(shape) * scale).to(dtype).requires_grad_(name in case["differentiable"])
        for name, (shape, scale) in case["tensors"].items()
    }
    wide = {name: each.detach().double().requires_grad_(each.requires_grad) for name, each in inputs.items()}
    got = KERNELS[case["op"]](**inputs, **case["options"])
    expected = REFERENCES[case["op"]](**wide, **case["options"])
    upstream = torch.randn(got.shape).to(dtype)
    got.backward(upstream)
    expected.backward(upstream.double())

    tolerance = TOLERANCE[case["dtype"]]
    for ours, theirs in [
        (got, expected),
        *((inputs[name].grad, wide[name].grad) for name in case["differentiable"]),
    ]:
        torch.testing.assert_close(ours.double(), theirs, atol=tolerance, rtol=tolerance)
