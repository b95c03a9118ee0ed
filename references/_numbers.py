"""The numbers of a dtype: its whole range, and the places in it where kernels go wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.contract import Stream

SMALLEST_NORMAL = 2.0**-126
"""Of float32 and bfloat16. Many devices read and write zero below it."""
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Where an integer stops fitting a narrower integer, or a float's mantissa.
_WIDTHS = (7, 8, 11, 15, 16, 24, 31, 32, 33, 53, 62)


def largest(dtype: torch.dtype) -> float:
    """The verdict works in float32's range, so float64 cases keep to it."""
    return min(torch.finfo(dtype).max, torch.finfo(torch.float32).max)


def integer_range(dtype: torch.dtype) -> tuple[int, int]:
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def stepped(x: Tensor, steps: Tensor | int) -> Tensor:
    """The floats that lie that many places further from zero."""
    return (x.view(_BITS[x.element_size()]).long() + steps).to(_BITS[x.element_size()]).view(x.dtype)


def exact_in(x: Tensor, dtype: torch.dtype) -> Tensor:
    """int64 values, moved toward zero until that float dtype holds them."""
    if dtype == torch.float16:
        x = x.clamp(-65504, 65504)
    bits = 1 - round(math.log2(torch.finfo(dtype).eps))
    spare = (torch.frexp(x.double()).exponent - bits).clamp_min(0).long()
    return x - x.fmod(torch.ones_like(x) << spare)


def whole_range(dtype: torch.dtype, count: int, stream: Stream) -> Tensor:
    """Values of every size and both signs. A dtype with at most `count` values gives them all.

    Floats include NaN. They come in order, since a limit is never far below the others in its row.
    """
    if dtype == torch.float64:
        return stepped(whole_range(torch.float32, count, stream).double(), stream.integers(1 << 29, (count,)))
    if dtype == torch.bool:
        return stream.chance(0.5, (count,))
    if dtype in (torch.int32, torch.int64):
        bits = stream.integers(1 << 32, (count,)) << 32 | stream.integers(1 << 32, (count,))
        return (bits >> 63 - stream.integers(8 * dtype.itemsize, (count,))).to(dtype)
    patterns = 1 << 8 * dtype.itemsize
    bits = torch.arange(count) * patterns // max(count, 1)
    bits += stream.integers(max(1, patterns // max(count, 1)), (count,))
    return bits.to(_BITS[dtype.itemsize]).view(dtype)


def special_integers(dtype: torch.dtype) -> Tensor:
    least, most = integer_range(dtype)
    sizes = {0, 1, 2, 3, 7, *(2**width + step for width in _WIDTHS for step in (-1, 0, 1))}
    values = {least, least + 1, most - 1, most, *sizes, *(-size for size in sizes)}
    return torch.tensor(sorted(value for value in values if least <= value <= most)).to(dtype)


def special_floats(dtype: torch.dtype, sizes: Sequence[float], neighbours: bool = False) -> Tensor:
    """Zero, infinity and those of the sizes that fit, each with both signs."""
    values = torch.tensor([size for size in sizes if size <= largest(dtype)], dtype=torch.float64).to(dtype)
    values = values[values != 0]
    if neighbours:
        values = torch.cat([values, stepped(values, -1), stepped(values, 1)])
    values = torch.cat([values, torch.tensor([0, math.inf], dtype=dtype)])
    return torch.cat([values, -values])


def dealt(values: Tensor, count: int, stream: Stream) -> Tensor:
    """`count` of the values in random order, each as often as the others."""
    return values[stream.permutation(len(values))][stream.permutation(count) % len(values)]
