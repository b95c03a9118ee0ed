"""The correct fused quantisers that faults are planted in."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.types import Kernel, Pair
from ..quantization.kernels import quantize

Quantizer = Callable[[Tensor, torch.dtype], Pair]


def norm(total: Tensor, weight: Tensor, eps: float, ops: Arithmetic = EXACT) -> Tensor:
    return total * ops.rsqrt(ops.sum(total.square()) * (1 / len(weight)) + eps) * weight


def add_rms_norm_quantize(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float,
    to: torch.dtype,
    ops: Arithmetic = EXACT,
    quantizer: Quantizer = quantize,
) -> tuple[Tensor, Tensor, Tensor]:
    total = x.float() + residual
    return *quantizer(norm(total, weight, eps, ops), to), total.to(x.dtype)


def activated(gate: Tensor, kind: str, ops: Arithmetic = EXACT) -> Tensor:
    if kind == "relu":
        return gate.relu()
    if kind == "silu":
        return gate * ops.sigmoid(gate)
    if kind == "gelu":
        return 0.5 * gate * (1 + ops.erf(gate * math.sqrt(0.5)))
    return 0.5 * gate * (1 + ops.tanh(math.sqrt(2 / math.pi) * gate * (1 + 0.044715 * gate * gate)))


def activation_quantize(
    x: Tensor, kind: str, to: torch.dtype, ops: Arithmetic = EXACT, quantizer: Quantizer = quantize
) -> Pair:
    gate, up = x.float().chunk(2, -1)
    return quantizer(activated(gate, kind, ops) * up, to)


CORRECT: dict[str, Kernel] = {
    "add_rms_norm_quantize": add_rms_norm_quantize,
    "activation_quantize": activation_quantize,
}
OPERANDS = {"add_rms_norm_quantize": "x residual weight", "activation_quantize": "x"}
FORWARD_ONLY: tuple[str, ...] = tuple(CORRECT)
