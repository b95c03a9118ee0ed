"""Correct linear layers, activations and feed-forward layers."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.arithmetic import EXACT, LOG2_E, STYLES, stored
from .._shared.functions import flushed_exp2
from .._shared.fused import Backward, fused
from .._shared.types import Kernel
from .activations import CPU_POLYNOMIALS, GPU_INTRINSICS, Library, activation, on_joined, plain_activation
from .kernels import ffn, linear, matrix_unit_linear, split_k_linear, tiled_ffn, tiled_linear

catalogue = Catalogue()
eager = partial(catalogue.correct, name="eager steps", plain=True)

for name, ops in STYLES.items():
    project, activate = partial(linear, ops=ops), partial(activation, ops=ops)
    catalogue.correct("linear", name)(project)
    catalogue.correct("activation", name)(activate)
    if ops is not EXACT:
        catalogue.correct("ffn", name)(partial(ffn, project=project, activate=on_joined(activate)))


@catalogue.correct("ffn", "float32 throughout")
def _wide_ffn(x: Tensor, **others: Any) -> Tensor:
    others = {name: each.float() if isinstance(each, Tensor) else each for name, each in others.items()}
    return ffn(x.float(), **others).to(x.dtype)


@eager("activation")
def _activation(
    x: Tensor,
    kind: str,
    gated: bool,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    squared: bool = False,
) -> Tensor:
    if gated:
        first, second = x.chunk(2, -1)
        if limit is not None:
            first, second = first.clamp(max=limit), second.clamp(-limit, limit)
        return _activation(first, kind, False, alpha=alpha, squared=squared) * (second + offset)
    if squared:
        return x.relu() * x
    if kind == "gelu_tanh":
        # The cube of a large value does not belong in float16.
        wide = x.float()
        return 0.5 * x * (1 + torch.tanh((0.79788456 * wide * (1 + 0.044715 * wide * wide)).to(x.dtype)))
    if kind == "gelu":
        return x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))
    return x * torch.sigmoid(alpha * x) if kind == "silu" else torch.maximum(x, torch.zeros_like(x))


@eager("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = torch.matmul(x, weight.T)
    return y if bias is None else y + bias


eager("ffn")(partial(ffn, project=_linear, activate=on_joined(_activation)))

catalogue.correct("linear", "inner tiles, bias in the float32 epilogue")(tiled_linear)
catalogue.correct("linear", "like cuBLASLt: split-K through a float32 workspace")(split_k_linear)
catalogue.correct("linear", "tensor-core accumulator, bias added to the stored product")(matrix_unit_linear)
catalogue.correct("activation", "rounded before the gate, tanh as a sigmoid")(plain_activation)
catalogue.correct("ffn", "tiled products around a fused gate")(tiled_ffn)


def _like(name: str, library: Library, project: Kernel) -> None:
    @catalogue.correct("activation", name)
    def standalone(x: Tensor, kind: str, gated: bool = False) -> Tensor:
        return library.activate(kind, *x.chunk(2 if gated else 1, -1))

    catalogue.correct("ffn", name)(partial(ffn, project=project, activate=library.activate))


_like("like oneDNN and MLAS: polynomial functions", CPU_POLYNOMIALS, split_k_linear)
_like("like Liger and Megatron: closed-form slopes", GPU_INTRINSICS, matrix_unit_linear)


@catalogue.correct("activation", "like Triton's SwiGLU: stored constants, exp2, the offset as its own term")
def _packed_swiglu(
    x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float, offset: float
) -> Tensor:
    if (limit, alpha, offset) == (None, 1, 0):
        raise Unsupported("the other kernels stand for the plain activations")
    bound, slope, shift = stored(torch.tensor([limit or math.inf, alpha, offset]), x.dtype).tolist()

    def run(x: Tensor) -> tuple[Tensor, Backward]:
        first, second = x.float().chunk(2, -1)
        gate, up = first.clamp_max(bound), second.clamp(-bound, bound)
        share = 1 / (1 + flushed_exp2(gate * (-slope * LOG2_E)))
        value = stored(gate * share, x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            of_gate = grad * (up + shift) * (share + slope * gate * share * (1 - share))
            return [torch.cat([of_gate * (first < bound), grad * value * (second.abs() < bound)], -1)]

        return (value * up + value * shift).to(x.dtype), backward

    return fused(run, x)


@catalogue.correct("activation", "like Megatron's quick GEGLU: a closed-form slope in stored steps")
def _stepwise_slope(
    x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float, offset: float
) -> Tensor:
    if (limit, alpha, offset) == (None, 1, 0):
        raise Unsupported("the other kernels stand for the plain activations")

    def run(gate: Tensor, up: Tensor) -> tuple[Tensor, Backward]:
        share, shifted = (alpha * gate).sigmoid(), up + offset
        slope = 1 + alpha * (gate * (1 - share))
        return gate * share * shifted, lambda grad: [grad * share * slope * shifted, grad * gate * share]

    first, second = x.chunk(2, -1)
    bound = limit or math.inf
    return fused(run, first.clamp_max(bound), second.clamp(-bound, bound))
