"""How finely a case's dtype rounds, for judges: they get float64, and so read it off the operands."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

FLOAT32_UNIT = 2.0**-24
# Devices flush float32 subnormals.
FLUSHED = 2.0**-126


class Storage(NamedTuple):
    unit: float
    """The unit roundoff."""
    underflow: float
    """The error of rounding a subnormal value."""

    def error(self, size: Tensor) -> Tensor:
        """The most that rounding to nearest moves a value of that size: half of its last place."""
        return (size.log2().floor().exp2() * self.unit).clamp_min(self.underflow)


def storage_of(*operands: Tensor) -> Storage:
    """The coarsest that holds them all. A few values can fit a coarser dtype by luck, but no finer one."""

    def fit(dtype: torch.dtype) -> bool:
        return all(torch.equal(each.to(dtype).to(each.dtype), each) for each in operands)

    half = fit(torch.float16)
    unit = 2.0**-8 if fit(torch.bfloat16) else 2.0**-11 if half else FLOAT32_UNIT
    return Storage(unit, 2.0**-25 if half else FLUSHED)
