"""Liger's layers and two Triton kernels, in the interpreter that the backend's set-up starts."""

import torch
import triton
import triton.language as tl
from liger_kernel.ops import rms_norm
from liger_kernel.transformers import LigerCrossEntropyLoss, LigerLayerNorm, LigerRMSNorm, functional

import kconform


@triton.jit
def exp_kernel(x, y, size: tl.constexpr):
    places = tl.arange(0, size)
    tl.store(y + places, tl.exp(tl.load(x + places)))


@triton.jit
def unbound_kernel(x):
    tl.store(x, 1.0)


@kconform.binding("aten::exp", "__main__.exp_kernel")
def exp(x, y, size):
    yield {"self": x}
    return y


def r(*shape):
    return torch.randn(shape, requires_grad=True)


angles, target = torch.randn(1, 3, 8).repeat(1, 1, 2), torch.tensor([1, 5, -100, 0])
model = torch.nn.Sequential(LigerRMSNorm(32), LigerLayerNorm(32))
for y in (
    model(r(2, 2, 32)),
    *functional.liger_fused_add_rms_norm(r(4, 32), r(4, 32), r(32), 1e-6)[:1],
    functional.liger_swiglu(r(2, 2, 32) * 1, r(2, 2, 32) * 1),
    functional.liger_geglu(r(4, 32) * 1, r(4, 32) * 1),
    functional.liger_relu_squared(r(4, 32)),
    functional.liger_softmax(r(4, 32)),
    torch.cat(functional.liger_rope(r(1, 2, 3, 16) * 1, r(1, 1, 3, 16) * 1, angles.cos(), angles.sin()), 1),
    LigerCrossEntropyLoss()(r(4, 32) * 1, target),
    functional.liger_fused_linear_cross_entropy(r(4, 16), r(8, 16), target),
):
    y.backward(torch.randn_like(y))
exp_kernel[(1,)](torch.randn(16), torch.empty(16), size=16)
unbound_kernel[(1,)](torch.empty(1))

right = rms_norm.rms_norm_backward
rms_norm.rms_norm_backward = lambda *args, **options: [each * 1.01 for each in right(*args, **options)]
model(r(3, 32)).backward(torch.randn(3, 32))
