"""The correct rotary kernels and tables that faults are planted in."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.types import Kernel, Pair
from ..norms.kernels import rms_norm
from .scaling import Scaling, amplitude, followed_positions, scaled_frequencies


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


def table(angles: Tensor, dtype: torch.dtype, length: float = 1.0) -> Pair:
    return (angles.cos() * length).to(dtype), (angles.sin() * length).to(dtype)


def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Scaling | None = None,
    sections: Sequence[int] | None = None,
    interleaved_sections: bool = False,
) -> Pair:
    rates = scaled_frequencies(frequencies(dim, base), base, scaling, positions)
    followed = followed_positions(positions, sections, interleaved_sections)
    return table(followed * rates, dtype, amplitude(scaling))


def exp2_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    return table(positions.float()[:, None] * exp2_frequencies(dim, base), dtype)


def split_heads(qkv: Tensor, heads: int, kv_heads: int) -> list[Tensor]:
    every_head = qkv.reshape(len(qkv), heads + 2 * kv_heads, qkv.shape[1] // (heads + 2 * kv_heads))
    return list(every_head.tensor_split([heads, heads + kv_heads], 1))


def qk_norm_rope(
    qkv: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    heads: int,
    kv_heads: int,
    eps: float,
    interleaved: bool = False,
    ops: Arithmetic = EXACT,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each head stays in float32 from its load to its store."""

    def prepared(x: Tensor, weight: Tensor) -> Tensor:
        normed = rms_norm(x, weight.float(), eps, ops)
        return paired_rope(normed[None], cos[None], sin[None], interleaved)[0].to(x.dtype)

    q, k, v = split_heads(qkv, heads, kv_heads)
    return prepared(q, q_weight), prepared(k, k_weight), v.clone()


CORRECT: dict[str, Kernel] = {"qk_norm_rope": qk_norm_rope, "rope": rope, "rope_table": rope_table}
OPERANDS = {"qk_norm_rope": "qkv sin cos k_weight q_weight", "rope": "x sin cos", "rope_table": "positions"}
FORWARD_ONLY: tuple[str, ...] = ("qk_norm_rope", "rope_table")
