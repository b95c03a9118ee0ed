"""Correct rotary kernels and tables."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE
from .._shared.functions import fma
from .._shared.fused import Backward, fused
from .._shared.types import Pair
from .kernels import (
    exp2_frequencies,
    exp2_table,
    multiply_add,
    paired_rope,
    rope,
    rope_table,
    table,
    turn_pairs,
)
from .scaling import Scaling, amplitude, followed_positions, scaled_frequencies

catalogue = Catalogue()
eager = partial(catalogue.correct, name="eager steps", plain=True)

catalogue.correct("rope", "float32 throughout")(rope)
catalogue.correct("rope", "pairs turned in float32 registers")(paired_rope)


@eager("rope")
def _rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    width = 2 * cos.shape[-1]
    turning = x[..., :width]
    if interleaved:
        partner = torch.stack([-turning[..., 1::2], turning[..., ::2]], -1).flatten(-2)
        cos, sin = cos.repeat_interleave(2, -1), sin.repeat_interleave(2, -1)
    else:
        partner = torch.cat([-turning[..., width // 2 :], turning[..., : width // 2]], -1)
        cos, sin = cos.repeat(1, 1, 2), sin.repeat(1, 1, 2)
    turned = turning * cos[:, :, None].to(x.dtype) + partner * sin[:, :, None].to(x.dtype)
    return torch.cat([turned, x[..., width:]], -1)


@catalogue.correct("rope", "in place, turned back for the gradient", overwrites=["x"])
def _rope_in_place(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        turned = rope(x.double(), cos, sin, interleaved)
        return x.detach().copy_(turned), lambda dy: [rope(dy, cos, -sin, interleaved)]

    return fused(run, x)


@catalogue.correct("rope", "like Megatron's unfused path: tables and products in x's dtype")
def unfused_rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    return turn_pairs(multiply_add, x, cos.to(x.dtype), sin.to(x.dtype), interleaved)


@catalogue.correct("rope", "fused multiply-add, backward by the opposite angle")
def contracted_rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    turn = partial(turn_pairs, lambda a, c, b, s: fma(a, c, b.float() * s.float()))

    def run(x: Tensor) -> tuple[Tensor, Backward]:
        return turn(x, cos, sin, interleaved), lambda grad: [turn(grad, cos, -sin, interleaved)]

    return fused(run, x)


eager("rope_table")(rope_table)
catalogue.correct("rope_table", "frequencies from exp2")(exp2_table)


@catalogue.correct("rope_table", "approximate exp, angles in turns")
def _fast_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Scaling | None,
    sections: Sequence[int] | None,
    interleaved_sections: bool,
) -> Pair:
    frequencies = APPROXIMATE.exp(torch.arange(0, dim, 2) * (-math.log(base) / dim))
    frequencies = scaled_frequencies(frequencies, base, scaling, positions)
    turns = followed_positions(positions, sections, interleaved_sections) * frequencies * (0.5 / math.pi)
    # The attention factor meets the stored table.
    cos, sin = table((turns - turns.round()) * (2 * math.pi), dtype)
    return cos * amplitude(scaling), sin * amplitude(scaling)


@catalogue.correct("rope_table", "divided by wavelengths")
def _divided_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    return table(positions[:, None] / base ** (torch.arange(dim // 2) * (2 / dim)), dtype)


@catalogue.correct("rope_table", "the position divided by a float32 power")
def _table_by_power(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> Pair:
    angle = positions.float()[:, None] / base ** (torch.arange(dim // 2, dtype=torch.float32) * 2 / dim)
    return table(angle, dtype)


@catalogue.correct("rope_table", "like ggml: each angle is a multiple of the one before")
def chained_table(
    positions: Tensor, dim: int, base: float, dtype: torch.dtype, scaling: Scaling | None
) -> Pair:
    factors = np.full((len(positions), dim // 2), base ** (-2 / dim), np.float32)
    factors[:, :1] = positions.float()[:, None].numpy()
    # torch's cumprod would run in float64.
    angle = torch.from_numpy(np.cumprod(factors, 1))
    if scaling:
        # A model's file holds a divisor for each pair.
        plain = exp2_frequencies(dim, base)
        angle = angle / (plain / scaled_frequencies(plain, base, scaling, positions))
    return table(angle, dtype, amplitude(scaling))
