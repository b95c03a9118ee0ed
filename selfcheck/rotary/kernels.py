"""The correct rotary kernels and tables that faults are planted in."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.types import Kernel, Pair


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """As a product of complex numbers."""
    pairs, wide = cos.shape[-1], x.float()
    first = torch.arange(pairs) * (1 + interleaved)
    second = first + (1 if interleaved else pairs)
    turn = torch.complex(cos.float(), sin.float())[:, :, None]
    turned = torch.complex(wide[..., first], wide[..., second]) * turn
    return wide.index_copy(-1, first, turned.real).index_copy(-1, second, turned.imag).to(x.dtype)


def turn_pairs(
    turn: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor],
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool,
) -> Tensor:
    """`turn(a, cos, b, sin)` is a·cos + b·sin."""
    half = cos.shape[-1]
    shape, axis = ((half, 2), -1) if interleaved else ((2, half), -2)
    a, b = x[..., : 2 * half].unflatten(-1, shape).unbind(axis)
    cos, sin = cos[:, :, None], sin[:, :, None]
    turned = torch.stack([turn(a, cos, -b, sin), turn(b, cos, a, sin)], axis).flatten(-2)
    return torch.cat([turned.to(x.dtype), x[..., 2 * half :]], -1)


def multiply_add(a: Tensor, cos: Tensor, b: Tensor, sin: Tensor) -> Tensor:
    return a * cos + b * sin


def paired_rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    return turn_pairs(multiply_add, x.float(), cos.float(), sin.float(), interleaved).to(x.dtype)


def frequencies(dim: int, base: float) -> Tensor:
    return torch.pow(base, -torch.arange(0, dim, 2) / dim)


def exp2_frequencies(dim: int, base: float) -> Tensor:
    return torch.exp2(torch.arange(dim // 2, dtype=torch.float32) * (-2 * math.log2(base) / dim))


def table(angles: Tensor, dtype: torch.dtype) -> Pair:
    return angles.cos().to(dtype), angles.sin().to(dtype)


def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    return table(positions[:, None] * frequencies(dim, base), dtype)


def exp2_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    return table(positions.float()[:, None] * exp2_frequencies(dim, base), dtype)


CORRECT: dict[str, Kernel] = {"rope": rope, "rope_table": rope_table}
OPERANDS = {"rope": "x sin cos", "rope_table": "positions"}
FORWARD_ONLY: tuple[str, ...] = ("rope_table",)
