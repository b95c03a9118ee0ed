"""Descriptions of an op's input tensors. They cost nothing until `make` is called."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import torch

from kconform.contract.distributions import Distribution
from kconform.stream import Stream


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    _: KW_ONLY
    dtype: torch.dtype | None = None
    """None stands for the case's dtype."""
    expandable: bool = True
    """False if the operand would stop being valid with all its slices equal."""
    edit: Callable[[torch.Tensor, Stream], torch.Tensor] | None = None
    """Changes the drawn values before they are rounded, to plant special ones."""

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def make(self, stream: Stream, profile: Distribution) -> torch.Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Data(Operand):
    """Activations: the values that a case's profile shapes."""

    power: float = 1.0
    """Below 1 where the op multiplies the data by itself, to keep the products in range."""

    def make(self, stream: Stream, profile: Distribution) -> torch.Tensor:
        return profile.shape_data(stream.normal(self.shape), stream, self.power)


@dataclass(frozen=True)
class Weight(Operand):
    """A matrix that is summed over its last axis, scaled so that results keep the data's size."""

    def make(self, stream: Stream, profile: Distribution) -> torch.Tensor:
        values = stream.normal(self.shape)
        if profile.sign > 0:
            return values.abs_().mul_(1 / self.shape[-1])
        return values.mul_(1 / math.sqrt(self.shape[-1]))


@dataclass(frozen=True)
class Normal(Operand):
    """Signed, spread values, whatever the profile."""

    scale: float = 1.0

    def make(self, stream: Stream, profile: Distribution) -> torch.Tensor:
        return stream.normal(self.shape).mul_(self.scale)


@dataclass(frozen=True)
class Built(Operand):
    """Structured values, such as indices, masks and tables."""

    build: Callable[[Stream], torch.Tensor]

    def make(self, stream: Stream, profile: Distribution) -> torch.Tensor:
        return self.build(stream)
