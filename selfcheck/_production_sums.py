"""The orders in which production kernels add up rows and matrix products."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ._arithmetic import Backward, fused, in_blocks, one_by_one

# left [...,M,K] times right [...,K,N], in float32.
Product = Callable[[Tensor, Tensor], Tensor]
MOST_STEPS = 16


def step_size(length: int, unit: int) -> int:
    """The hardware's step, or a multiple of it where a loop over `length` would be too long."""
    return unit * max(1, math.ceil(length / (unit * MOST_STEPS)))


def block_threads(width: int) -> int:
    """Whole warps with about eight elements a thread, up to the largest block."""
    return min(1024, max(32, 1 << (width // 8).bit_length()))


def lane_sum(x: Tensor, lanes: int | None = None) -> Tensor:
    """A running sum in each of a power of two of lanes, then a butterfly. Keeps the last axis."""
    total = one_by_one(in_blocks(x, lanes or block_threads(x.shape[-1])), -2).squeeze(-2)
    while total.shape[-1] > 1:
        low, high = total.chunk(2, -1)
        total = low + high
    return total


def parameter_sum(x: Tensor, programs: int) -> Tensor:
    """The sum over all leading axes, through a float32 workspace with a row for each program."""
    return lane_sum(x.reshape(-1, x.shape[-1]).T, programs).squeeze(-1)


def slices(left: Tensor, right: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    return list(zip(left.split(size, -1), right.split(size, -2), strict=True))


def split_k(left: Tensor, right: Tensor) -> Tensor:
    """Up to five slices of the inner axis go to a float32 workspace, which a second kernel adds up."""
    size = 8 * max(1, math.ceil(left.shape[-1] / 40))
    first, *rest = (a @ b for a, b in slices(left.float(), right.float(), size))
    return sum(rest, first)


def matrix_unit(left: Tensor, right: Tensor) -> Tensor:
    """Each instruction adds a slice of exact products to a float32 accumulator.

    Tensor cores truncate that accumulator. Only 16-bit operands meet them here.
    """
    total = torch.zeros((), dtype=torch.float32)
    for a, b in slices(left.double(), right.double(), step_size(left.shape[-1], 16)):
        exact = a @ b + total
        if left.dtype != torch.float32:
            # float64 has 29 more bits of fraction than float32.
            exact = (exact.view(torch.int64) & -(1 << 29)).view(torch.float64)
        total = exact.float()
    return total


def project(product: Product, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x [...,M,K] through weight [...,N,K], with the bias in the epilogue and `product` backward too."""

    def run(x: Tensor, weight: Tensor, *biases: Tensor) -> tuple[Tensor, Backward]:
        def backward(grad: Tensor) -> list[Tensor]:
            d_biases = [parameter_sum(grad.float(), 32) for _ in biases]
            return [part.to(x.dtype) for part in (product(grad, weight), product(grad.mT, x), *d_biases)]

        return sum((part.float() for part in biases), product(x, weight.mT)).to(x.dtype), backward

    return fused(run, x, weight, *([] if bias is None else [bias]))


def split_k_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """cuBLASLt with a split inner axis and a bias epilogue."""
    return project(split_k, x.reshape(-1, x.shape[-1]), weight, bias).reshape(*x.shape[:-1], len(weight))


def matrix_unit_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Megatron's parallel layers: the product is stored, and another kernel adds the bias."""
    y = project(matrix_unit, x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], len(weight))
    return y if bias is None else (y.float() + bias.float()).to(x.dtype)
