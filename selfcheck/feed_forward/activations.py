"""Correct activations: fused ones with their slopes in closed form, and one that autograd differentiates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic, stored
from .._shared.functions import fast_exp, mirrored_sigmoid, piecewise_erf, quintic_exp, rational_tanh
from .._shared.fused import Backward, fused

Activate = Callable[..., Tensor]
"""Takes the activation's kind, x and, if there is one, the gate."""
_TANH_SCALE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def tanh_argument(x: Tensor) -> Tensor:
    return _TANH_SCALE * x * (1 + _CUBIC * x * x)


def value_and_slope(x: Tensor, kind: str, ops: Arithmetic) -> tuple[Tensor, Tensor]:
    if kind == "relu":
        return x.clamp_min(0), (x > 0).float()
    if kind == "silu":
        gate = ops.sigmoid(x)
        return x * gate, gate * (1 + x * (1 - gate))
    if kind == "gelu":
        share = 0.5 + 0.5 * ops.erf(x / math.sqrt(2))
        return x * share, share + x * ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    tanh = ops.tanh(tanh_argument(x))
    inner_slope = _TANH_SCALE * (1 + 3 * _CUBIC * x * x)
    return 0.5 * x * (1 + tanh), 0.5 * (1 + tanh) + 0.5 * x * ((1 - tanh * tanh) * inner_slope)


def activation(
    x: Tensor,
    kind: str,
    gated: bool = False,
    ops: Arithmetic = EXACT,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    squared: bool = False,
) -> Tensor:
    if limit is not None:
        first, second = x.float().chunk(2, -1)
        clamped = torch.cat([first.clamp_max(limit), second.clamp(-limit, limit)], -1)
        return activation(clamped, kind, gated, ops, None, alpha, offset).to(x.dtype)

    def run(x: Tensor) -> tuple[Tensor, Backward]:
        width = x.shape[-1] // (1 + gated)
        # x·sigmoid(alpha·x) is silu(alpha·x) / alpha.
        y, slope = value_and_slope(x[..., :width].float() * alpha, kind, ops)
        y, slope = (y * y, 2 * y) if squared else (y / alpha, slope)
        if not gated:
            return y.to(x.dtype), lambda dy: [dy * slope]
        gate = x[..., width:].float() + offset
        return (y * gate).to(x.dtype), lambda dy: [torch.cat([dy * gate * slope, dy * y], -1)]

    return fused(run, x)


def on_joined(kernel: Callable[[Tensor, str, bool], Tensor]) -> Activate:
    """From a kernel of the `activation` op, which takes x and the gate side by side."""
    return lambda kind, x, *gates: kernel(torch.cat([x, *gates], -1) if gates else x, kind, bool(gates))


@dataclass(frozen=True)
class Library:
    """A kernel library's elementary functions, and the activation that it builds from them."""

    exp: Callable[[Tensor], Tensor]
    sigmoid: Callable[[Tensor], Tensor]
    erf: Callable[[Tensor], Tensor]
    tanh: Callable[[Tensor], Tensor]
    rounds_before_gate: bool

    def value_and_slope(self, kind: str, x: Tensor) -> tuple[Tensor, Tensor]:
        """An activation and its derivative, in the closed forms that fused backwards use."""
        if kind == "relu":
            return x.relu(), (x > 0).float()
        if kind == "silu":
            gate = self.sigmoid(x)
            value = x * gate
            return value, value * (1 - gate) + gate
        if kind == "gelu":
            share = 0.5 * (1 + self.erf(x * math.sqrt(0.5)))
            return x * share, share + x * self.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5
        squashed = self.tanh(tanh_argument(x))
        share = 0.5 * (1 + squashed)
        inner_slope = _TANH_SCALE + 3 * _TANH_SCALE * _CUBIC * x * x
        return x * share, share + 0.5 * x * ((1 - squashed * squashed) * inner_slope)

    def activate(self, kind: str, x: Tensor, *gates: Tensor) -> Tensor:
        def run(x: Tensor, gate: Tensor | None = None) -> tuple[Tensor, Backward]:
            value, slope = self.value_and_slope(kind, x.float())
            if gate is None:
                return value.to(x.dtype), lambda grad: [(grad.float() * slope).to(x.dtype)]

            def backward(grad: Tensor) -> list[Tensor]:
                return [(grad.float() * slope * gate.float()).to(x.dtype), (grad.float() * value).to(x.dtype)]

            factor = stored(value, x.dtype) if self.rounds_before_gate else value
            return (factor * gate.float()).to(x.dtype), backward

        return fused(run, x, *gates)


CPU_POLYNOMIALS = Library(
    quintic_exp, mirrored_sigmoid, piecewise_erf, rational_tanh, rounds_before_gate=False
)
GPU_INTRINSICS = Library(
    fast_exp, lambda x: 1 / (1 + fast_exp(-x)), torch.erf, torch.tanh, rounds_before_gate=True
)

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "silu": lambda x: x * torch.sigmoid(x),
    "gelu": lambda x: 0.5 * x * (1 + torch.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * torch.sigmoid(2 * tanh_argument(x)),
}


def plain_activation(x: Tensor, kind: str, gated: bool = False) -> Tensor:
    if not gated:
        return ACTIVATIONS[kind](x.float()).to(x.dtype)
    first, second = x.chunk(2, -1)
    return plain_activation(first, kind) * second
