"""Seeded random errors, and adding them to tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor

from kconform.noise.precision import FLUSHED, Precision
from kconform.stream import Stream

POOL = 131_071  # A prime, so that the pool's period never lines up with a row.

Sharing = Literal["none", "equal", "all"]
"""Which elements of a result get the same error. In a real kernel, equal values round alike."""


@lru_cache(maxsize=24)
def _pool(dtype: torch.dtype, unit: float | None) -> Tensor:
    """Uniform values in (-1, 1) or, given a unit, factors within that of 1. It holds two periods."""
    if dtype != torch.float64:
        return _pool(torch.float64, unit).to(dtype)
    if unit is not None:
        return 1 + unit * _pool(dtype, None)
    return ((Stream("noise").integers(1 << 24, (POOL,)).double() + 0.5) / (1 << 23) - 1).repeat(2)


@lru_cache(maxsize=256)
def _dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _by_value(pool: Tensor, values: Tensor, start: int) -> Tensor:
    """The same number for equal values. A zero says nothing of what was rounded, so each gets its own."""
    flat = values.detach().reshape(-1).float()
    keys = flat.view(torch.int32).where(flat != 0, torch.arange(len(flat), dtype=torch.int32))
    # Multiplied, so that two values that meet at one place of the pool do not meet at every step.
    keys.mul_(2 * (start * 40_503 % (1 << 30)) + 1).remainder_(POOL)
    return pool[start:].index_select(0, keys).view(values.shape)


class Draws:
    """The random numbers of one noisy run."""

    def __init__(self, seed: int, sharing: Sharing = "none") -> None:
        self._position, self._sharing = seed * 7919, sharing

    def next(self, unit: float | None, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Random values from `_pool`, and the tensors that they go with. Large ones come in pieces."""
        like = tensors[0]
        pool, count = _pool(like.dtype, unit), like.numel()
        self._position = start = (self._position * 48271 + 11) % POOL
        if self._sharing == "all":
            yield pool[start], *tensors
        elif self._sharing == "equal":
            yield _by_value(pool, like, start), *tensors
        elif count <= POOL:
            yield pool.as_strided(like.shape, _dense_strides(like.shape), start), *tensors
        elif all(each.is_contiguous() for each in tensors):
            for pieces in zip(*(each.view(-1).split(POOL) for each in tensors), strict=True):
                yield pool[start : start + len(pieces[0])], *pieces
        else:
            yield pool[start : start + POOL].repeat(count // POOL + 1)[:count].view(like.shape), *tensors

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Draws made here shift no later ones: what happens inside one op leaves the others' errors alone."""
        position = self._position
        self._position = position * 16807 + 5
        try:
            yield
        finally:
            self._position = position


@dataclass(frozen=True)
class Noise:
    """Disturbs, in place, results that a kernel holds in one precision."""

    draws: Draws
    amplitude: float
    precision: Precision
    accumulator_unit: float
    """The unit roundoff of sums and library functions: float32's, or float64's in a float64 case."""
    grid: torch.dtype | None = None
    """The dtype to which stored values are really rounded."""
    reduced: frozenset[str] = frozenset()
    """The reduced modes that products use."""
    thorough: bool = False
    """Whether rare errors that are dear to work out are added too. A failure must rest on such runs."""
    earlier_binades: int = 0
    """It looks at a running sum that is this many times halved."""
    in_order: bool = False
    """Whether long sums are really added up one by one, in float32."""

    def add(self, result: Tensor, spread: Tensor | float, unit: float = 1.0) -> None:
        """Adds an error of up to `spread * unit`."""
        if isinstance(spread, Tensor):
            for uniform, part, spreads in self.draws.next(None, result, spread.nan_to_num_(0, 0, 0)):
                part.addcmul_(spreads, uniform, value=unit * self.amplitude)
        else:
            for uniform, part in self.draws.next(None, result):
                part.add_(uniform, alpha=spread * unit * self.amplitude)

    def round(self, result: Tensor) -> None:
        for factors, part in self.draws.next(self.precision.unit * self.amplitude, result):
            part.mul_(factors)

    def store(self, result: Tensor) -> None:
        """Adds underflow, and moves the result to the grid."""
        if self.precision.step > FLUSHED:
            self.add(result, 1.0, self.precision.step)
        if self.grid:
            stored = result.to(self.grid).to(result.dtype)
            # A value beyond the dtype's range is one that a correct kernel keeps in float32.
            torch.where(stored.abs() < math.inf, stored, result, out=result)
