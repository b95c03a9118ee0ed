"""How finely a dtype rounds, for judges that work out their own margins."""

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


def storage_of(dtype: torch.dtype) -> Storage:
    """Never finer than float32, in which kernels compute."""
    unit = max(torch.finfo(dtype).eps / 2, FLOAT32_UNIT)
    return Storage(unit, max(torch.finfo(dtype).tiny * unit, FLUSHED))
