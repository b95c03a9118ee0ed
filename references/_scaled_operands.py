"""The codes and scales that go into low-precision products."""

from __future__ import annotations

import dataclasses
import math

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Stream, e2m1_values

from ._block_formats import E4M3, E8M0_BIAS, E8M0_NAN, two_to

# `every` draws all bit patterns alike. `subnormal` keeps to the codes that are otherwise too small to count.
CODES = Choice(("normal", "every", "subnormal"), "normal")
# With the scales `least`, one operand's are 2^-127 to 2^-125, and the other's about this power of two.
AGAINST_LEAST = 96
_SUBNORMAL_SPREAD = 2.0**-7


def range_objection(case: CaseSettings, has_e8m0: bool) -> str | None:
    if case.scales == "least" and (not has_e8m0 or case.dtype == torch.float16):
        return "scales: least needs an MX format, and a dtype with float32's range"
    if case.scales in ("extreme", "least") and (case.profile.magnitude(), case.profile.peak()) != (1, 1):
        return f"scales: {case.scales} needs values with a spread of 1"
    return None


def code_spread(dtype: torch.dtype, kind: str) -> float:
    """uint8 stands for e2m1."""
    if dtype == E4M3:
        return _SUBNORMAL_SPREAD if kind == "subnormal" else 448 / 2.5
    if dtype == torch.int8:
        return 74.0 if kind == "every" else 127 / 2.5
    return 3.0


def drawn_codes(stream: Stream, shape: tuple[int, ...], dtype: torch.dtype, kind: str, sign: int) -> Tensor:
    """The codes' values. Those of e2m1 are always drawn alike."""
    if dtype == torch.uint8:
        values = e2m1_values(stream.integers(16, shape), torch.float32)
    elif kind == "every":
        values = stream.integers(256, shape).to(torch.uint8).view(dtype).float().nan_to_num(0)
    else:
        values = stream.normal(shape) * code_spread(dtype, kind)
    values = values.abs() * sign if sign else values
    return values.round().clamp(-128, 127) if dtype == torch.int8 else values.clamp(-448, 448)


def uneven_factors(stream: Stream, rows: int, blocks: int) -> Tensor:
    """From 1/16 to 1, with full mantissas. Any wider, and the small blocks would not count in a sum."""
    octaves = stream.integers(3, (rows, blocks))
    # The last block is the one that kernels lose, so it is never among the smallest.
    octaves[:, -1] = stream.integers(2, (rows,))
    mantissas = 1 + stream.integers(1 << 23, (rows, blocks)).double() / (1 << 23)
    return mantissas * two_to(-1 - octaves - stream.integers(2, (rows, 1)))


def profile_factors(case: CaseSettings, stream: Stream, rows: int, blocks: int) -> Tensor:
    """The sizes that the value distribution gives x's blocks, apart from its overall magnitude."""
    profile = dataclasses.replace(case.profile, exponent=0, end_exponent=0, sign=0, special_rows=None)
    factors = profile.shape_data(torch.ones(rows, blocks), stream, 1.0).double()
    factors[:, -1] *= 2.0**case.profile.end_exponent
    return factors


def opposed_exponents(case: CaseSettings, blocks: int, reach: int) -> Tensor:
    """For each block along K, what x's exponents gain and the weight's lose. So every block counts."""
    exponents = case.stream("opposed").integers(2 * reach + 1, (blocks,)) - reach
    exponents[0], exponents[-1] = reach, -reach
    return exponents


def extreme_reach(case: CaseSettings) -> int:
    # Dequantised operands must fit the case's dtype, and a block's scaled sum float32.
    return 6 if case.dtype == torch.float16 else 96


def least_scales(stream: Stream, rows: int, blocks: int) -> Tensor:
    return two_to(stream.integers(3, (rows, blocks)) - E8M0_BIAS)


def clear_of_subnormals(codes: Tensor) -> Tensor:
    """Under the least scale, a code below 2 would be a float32 subnormal, which devices flush."""
    return codes.abs().clamp_min(2).copysign(codes)


def power_below(scales: Tensor) -> Tensor:
    return scales / (2 * scales.frexp().mantissa)


def as_e8m0(scales: Tensor) -> Tensor:
    stored = (scales.frexp().exponent - 1 + E8M0_BIAS).clamp(0, E8M0_NAN - 1) * (scales != 0)
    return stored.masked_fill(scales.isnan(), E8M0_NAN)


def with_nan_rows(case: CaseSettings, values: Tensor) -> Tensor:
    if case.nan_rows:
        values[1::3] = math.nan
    return values
