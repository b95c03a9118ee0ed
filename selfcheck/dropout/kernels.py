"""The correct dropout that faults are planted in."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.types import Kernel

Numbers = Callable[[int, int], Tensor]
"""From a count and a seed, to that many numbers from 0 to 1."""


def uniform(count: int, seed: int) -> Tensor:
    return torch.rand(count, generator=torch.Generator().manual_seed(seed))


def dropout(x: Tensor, p: float, seed: int, numbers: Numbers = uniform) -> Tensor:
    kept = numbers(x.numel(), seed).view(x.shape) >= p
    return (x.float() * (1 / (1 - p))).where(kept, 0).to(x.dtype)


CORRECT: dict[str, Kernel] = {"dropout": dropout}
OPERANDS = {"dropout": "x"}
FORWARD_ONLY = ()
