"""The orders in which kernels add up rows and matrix products: tile by tile, or in lanes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .arithmetic import in_blocks, one_by_one

# left [...,M,K] times right [...,K,N], in float32.
Product = Callable[[Tensor, Tensor], Tensor]
MOST_STEPS = 16


def step_size(length: int, unit: int) -> int:
    """The hardware's step, or a multiple of it where a loop over `length` would be too long."""
    return unit * max(1, math.ceil(length / (unit * MOST_STEPS)))


def cut(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def tiles(length: int, unit: int = 64) -> list[slice]:
    return cut(length, step_size(length, unit))


def row_sum(x: Tensor) -> Tensor:
    total = x.new_zeros((*x.shape[:-1], 1))
    for tile in tiles(x.shape[-1]):
        total = total + x[..., tile].sum(-1, keepdim=True)
    return total


def row_mean(x: Tensor) -> Tensor:
    return row_sum(x) * (1 / x.shape[-1])


def column_sum(x: Tensor) -> Tensor:
    return row_sum(x.reshape(-1, x.shape[-1]).T).squeeze(-1)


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


def tiled_product(x: Tensor, weight: Tensor, accumulator: torch.dtype = torch.float32) -> Tensor:
    """x times the transposed weight, accumulated over tiles of the inner axis."""
    return _in_slices(x.to(accumulator), weight.to(accumulator).mT, step_size(x.shape[-1], 64))


def split_k(left: Tensor, right: Tensor) -> Tensor:
    """Up to five slices of the inner axis go to a float32 workspace, which a second kernel adds up."""
    return _in_slices(left.float(), right.float(), 8 * max(1, math.ceil(left.shape[-1] / 40)))


def _in_slices(left: Tensor, right: Tensor, size: int) -> Tensor:
    first, *rest = (a @ b for a, b in slices(left, right, size))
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
