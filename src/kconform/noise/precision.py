"""How finely each dtype rounds."""

from __future__ import annotations

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Precision:
    unit: float
    """The unit roundoff."""
    step: float
    """The error that underflow may add."""


# Devices flush float32 subnormals, and approximate exp gives up a little earlier still.
FLUSHED = 2.0**-100
FLOAT32 = Precision(2.0**-24, FLUSHED)
PRECISIONS = {
    torch.float16: Precision(2.0**-11, 2.0**-24),
    torch.bfloat16: Precision(2.0**-8, FLUSHED),
    torch.float32: FLOAT32,
    # Twice the unit roundoff, since here the reference errs as much as the kernel.
    torch.float64: Precision(2.0**-52, FLUSHED),
}
