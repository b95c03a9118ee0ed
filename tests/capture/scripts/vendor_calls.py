"""Calls each bound function of the stand-ins, as it is and then with a fault: vendor_calls.py OUT."""

import functools
import importlib
import sys

import torch
from torch.utils._pytree import tree_leaves

import kconform
from vendors.ascend import torch_npu_library
from vendors.cambricon import machines as cambricon
from vendors.vllm import machines as vllm

torch_npu_library.install(), cambricon.install(), vllm.install()
npu, tmo, ops = map(importlib.import_module, ("torch_npu", "torch_mlu_ops", "vllm._custom_ops"))
library = torch.library.Library("_C", "FRAGMENT")
library.define("gelu_fast(Tensor! out, Tensor input) -> ()")
torch.ops._C = torch._ops._OpNamespace("_C")
gelu_fast = torch.ops._C.gelu_fast
error = 0.0


def fast_kernel(out, input):
    out.copy_(torch.nn.functional.gelu(input.float(), approximate="tanh") + error)


library.impl("gelu_fast", fast_kernel, "CPU")


def r(*shape):
    return torch.randn(shape).half()


def calls():
    angles, ids = torch.randn(9, 8), torch.empty(6, 2, dtype=torch.int32)
    halves = [each.half() for each in (angles.cos(), angles.sin())]
    cos, sin = (each.repeat(1, 2) for each in halves)
    pairs = [each.repeat_interleave(2, 1)[None, :, None] for each in halves]
    return [
        (npu, "npu_rms_norm", r(6, 32), r(32), 1e-5),
        (npu, "npu_add_rms_norm", r(6, 32), r(6, 32), r(32), 1e-5),
        (npu, "npu_swiglu", r(6, 32), -1),
        (npu, "npu_geglu", r(6, 32), -1, 1, False),
        (npu, "npu_gelu", r(6, 32)),
        (npu, "npu_rotary_mul", r(2, 9, 3, 16), cos[None, :, None], sin[None, :, None]),
        (npu, "npu_rotary_mul", r(2, 9, 3, 16), *pairs, "interleave"),
        (npu, "npu_moe_gating_top_k_softmax", r(6, 8).float()),
        (tmo, "fused_rms_norm", r(2, 3, 32), None, r(32), None, None, 1e-5, False),
        (tmo, "fused_rms_norm", r(2, 3, 32), r(2, 3, 32), r(32), None, None, 1e-5, True),
        (tmo, "fused_layer_norm", r(2, 3, 32), None, r(32), r(32), None, 1e-5, False),
        (tmo, "active", r(6, 32), "gelu", True),
        (tmo, "matmul", r(6, 32), r(5, 32), r(5)),
        (tmo, "apply_rotary", r(2, 7, 3, 24), sin, cos, None, None, False, False, False, 7),
        (tmo, "moe_softmax_topk", r(6, 8).float(), 2),
        (ops, "rms_norm", r(6, 32), r(6, 32), r(32), 1e-5),
        (ops, "fused_add_rms_norm", r(6, 32), r(6, 32), r(32), 1e-5),
        (
            ops,
            "rotary_embedding",
            torch.tensor([8, 0, 3]),
            r(3, 64),
            r(3, 32),
            16,
            torch.cat(halves, 1),
            False,
        ),
        (ops, "topk_softmax", torch.empty(6, 2), ids, ids.clone(), r(6, 8)),
    ]


def with_error(function):
    @functools.wraps(function)
    def faulty(*args):
        returned = function(*args)
        written = tree_leaves(args if returned is None else returned)
        next(each for each in written if each.is_floating_point()).add_(error)
        return returned

    return faulty


for module, name in dict.fromkeys(each[:2] for each in calls()):
    setattr(module, name, with_error(getattr(module, name)))
with kconform.watch(sys.argv[1]):
    for error in (0.0, 0.1):  # noqa: B007
        for module, name, *arguments in calls():
            getattr(module, name)(*arguments)
        gelu_fast(r(6, 32), r(6, 32))
