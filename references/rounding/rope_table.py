"""How correct kernels round rotary angles."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract import rounding_error

Angles = Callable[[Tensor, int, float], Tensor]


def chained(true_angles: Angles) -> Angles:
    def rounded_angles(positions: Tensor, dim: int, base: float) -> Tensor:
        angles = true_angles(positions, dim, base)
        # A kernel may form each angle from the one before, and so repeat the error of their ratio.
        return angles + rounding_error(angles * torch.arange(dim // 2) / 2)

    return rounded_angles
