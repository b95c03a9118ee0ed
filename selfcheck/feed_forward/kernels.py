"""The correct linear and feed-forward layers that faults, and other families' kernels, are built on."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.fused import Backward, fused
from .._shared.sums import Product, matrix_unit, parameter_sum, split_k, tiled_product
from .._shared.types import Change, Kernel
from .activations import ACTIVATIONS, Activate, activation, on_joined

_FUSED_ACTIVATION = on_joined(activation)


def fused_linear(
    product: Product,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    sum_rows: Callable[[Tensor], Tensor] = lambda grad: parameter_sum(grad, 32),
) -> Tensor:
    """x [...,M,K] through weight [...,N,K], with the bias in the epilogue and `product` backward too."""

    def run(x: Tensor, weight: Tensor, *biases: Tensor) -> tuple[Tensor, Backward]:
        def backward(grad: Tensor) -> list[Tensor]:
            return [product(grad, weight), product(grad.mT, x), *(sum_rows(grad.float()) for _ in biases)]

        return sum(biases, product(x, weight.mT)).to(x.dtype), backward

    return fused(run, x, weight, *([] if bias is None else [bias]))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, ops: Arithmetic = EXACT) -> Tensor:
    y = fused_linear(ops.matmul, x.flatten(0, -2).float(), weight.float(), bias, lambda dy: ops.sum(dy, 0)[0])
    y = y.to(x.dtype)
    return y if x.dim() == 2 else y.view(*x.shape[:-1], len(weight))


def split_k_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """cuBLASLt with a split inner axis and a bias epilogue."""
    return fused_linear(split_k, x.reshape(-1, x.shape[-1]), weight, bias).reshape(*x.shape[:-1], len(weight))


def matrix_unit_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Megatron's parallel layers: the product is stored, and another kernel adds the bias."""
    y = fused_linear(matrix_unit, x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], len(weight))
    return y if bias is None else (y.float() + bias.float()).to(x.dtype)


def tiled_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    total = tiled_product(x, weight)
    return (total if bias is None else total + bias.float()).to(x.dtype)


def ffn(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    project: Callable[[Tensor, Tensor, Tensor | None], Tensor] = linear,
    activate: Activate = _FUSED_ACTIVATION,
) -> Tensor:
    """Three kernels, with the inner activations stored in x's dtype."""
    up = project(x, up_weight, up_bias)
    gates = [] if gate_weight is None else [project(x, gate_weight, gate_bias)]
    return project(activate(activation, up, *gates), down_weight, down_bias)


def tiled_ffn(activation: str, functions: Mapping[str, Change] = ACTIVATIONS, **tensors: Any) -> Tensor:
    def activate(kind: str, x: Tensor, gate: Tensor | None = None) -> Tensor:
        inner = functions[kind](x.float())
        return (inner if gate is None else inner * gate.float()).to(x.dtype)

    return ffn(activation=activation, project=tiled_linear, activate=activate, **tensors)


CORRECT: dict[str, Kernel] = {"activation": activation, "ffn": ffn, "linear": linear}
OPERANDS = {
    "activation": "x",
    "ffn": "x down_weight gate_weight up_bias gate_bias down_bias up_weight",
    "linear": "x bias weight",
}
FORWARD_ONLY: tuple[str, ...] = ()
