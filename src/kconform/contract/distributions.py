"""Value distributions: the ranges of data in which kernels go wrong. Each op gets them all."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch

from kconform.stream import Stream

SPARSE, NAN_ROWS = ONLY_BY_NAME = ("sparse", "nan_rows")
_OUTLIER_SHARE = 1 / 48
# Integers reach the ends of their range.
_HUGE_EXPONENTS = {"float16": 11, "int64": 57, "int32": 26, "int8": 3, "uint8": 4}


@dataclass(frozen=True)
class Distribution:
    """Sizes are exponents of two, so that scaling is exact."""

    exponent: int = 0
    offset_exponent: int = 0
    outlier_exponent: int = 0
    row_exponent: int = 0
    end_exponent: int = 0
    sign: int = 0
    special_rows: Literal["zero", "flat"] | None = None
    upstream_exponent: int = 0
    is_sparse: bool = False

    def magnitude(self, power: float = 1.0) -> float:
        """The factor on the data's spread."""
        return _two_to(self.exponent, power)

    def peak(self, power: float = 1.0) -> float:
        """About how large the larger values are."""
        exponents = (self.offset_exponent, self.outlier_exponent, self.row_exponent, self.end_exponent)
        return _two_to(max(0, self.exponent, *exponents), power)

    def weigh_end(self, values: torch.Tensor, power: float = 1.0) -> None:
        """Magnify the last slice along the longest axis."""
        if self.end_exponent and values.numel():
            axis = values.shape.index(max(values.shape))
            values.select(axis, -1).mul_(_two_to(self.end_exponent, power))

    def shape_data(self, values: torch.Tensor, stream: Stream, power: float) -> torch.Tensor:
        if not values.dim():
            return self.shape_data(values[None], stream, power)[0]
        rows = (*values.shape[:-1], 1)
        if self.sign:
            values.abs_().mul_(self.sign)
        if self.exponent:
            values.mul_(self.magnitude(power))
        if self.offset_exponent:
            values.add_(_two_to(self.offset_exponent, power) * 1000 / 1024)
        if self.outlier_exponent:
            outliers = stream.chance(_OUTLIER_SHARE, values.shape)
            values = values.where(~outliers, values * _two_to(self.outlier_exponent, power))
        if self.row_exponent:
            steps = torch.tensor([_two_to(self.row_exponent, power * step / 4) for step in range(-4, 5)])
            values.mul_(steps[stream.integers(len(steps), rows)])
        self.weigh_end(values, power)
        if self.special_rows:
            ordinary = (torch.arange(math.prod(rows)) % 3 != 1).view(rows)
            values = values.where(
                ordinary, values[..., :1] if self.special_rows == "flat" else torch.zeros(())
            )
        return values


def _two_to(exponent: int, power: float) -> float:
    return math.ldexp(1.0, round(exponent * power))


@cache
def _distributions(dtype: str) -> dict[str, Distribution]:
    narrow = dtype == "float16"
    huge = _HUGE_EXPONENTS.get(dtype, 30)
    return {
        "normal": Distribution(),
        # Squares near a norm's eps.
        "small": Distribution(exponent=-10),
        # Subnormal in float16; in the other dtypes, lost by any detour through float16.
        "tiny": Distribution(exponent=-14 if narrow else -30),
        # exp overflows.
        "large": Distribution(exponent=5),
        # Squares and sums overflow float16.
        "huge": Distribution(exponent=huge),
        # A mean of 1000: one-pass formulas cancel. bfloat16 needs a wider spread to resolve it.
        "offset": Distribution(offset_exponent=10, exponent=3 if dtype == "bfloat16" else 0),
        # Nothing cancels, so sums grow and absorb their last terms.
        "positive": Distribution(sign=1),
        # A maximum that starts at zero, or zero padding, wins.
        "negative": Distribution(sign=-1, exponent=2),
        "outliers": Distribution(outlier_exponent=10),
        # A statistic shared between rows ruins the small ones.
        "uneven_rows": Distribution(row_exponent=8),
        # Losing the last of thousands of terms is otherwise within 16-bit rounding.
        "heavy_end": Distribution(end_exponent=6),
        "zero_rows": Distribution(special_rows="zero"),
        # No variance, and every comparison is a tie.
        "flat_rows": Distribution(special_rows="flat"),
        "tiny_grad": Distribution(upstream_exponent=-10 if narrow else -30),
        # As under loss scaling.
        "huge_grad": Distribution(upstream_exponent=7 if narrow else 24),
        # Every sum of products is exact, so one lost term shows however long the sum is.
        SPARSE: Distribution(is_sparse=True),
        # A further call has the NaN, so the reference never meets it.
        NAN_ROWS: Distribution(),
    }


DISTRIBUTIONS = tuple(name for name in _distributions("float32") if name not in ONLY_BY_NAME)
"""What sweeps and `all` go through."""
NAMED_DISTRIBUTIONS = (*DISTRIBUTIONS, *ONLY_BY_NAME)


def suits_any_case(name: str, dtype: str) -> bool:
    """With drawn sizes and options, a correct kernel's steps may not hold huge float16 gradients."""
    return (dtype, name) != ("float16", "huge_grad")


def distribution(name: str, dtype: str) -> Distribution:
    return _distributions(dtype)[name]
