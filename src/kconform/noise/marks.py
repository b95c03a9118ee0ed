"""What a reference or a rounding model tells the noise. Outside a noisy run, none of it has an effect."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from kconform.noise.mode import Disturbance

active: Disturbance | None = None
_declared: Collection[str] = ()


@contextmanager
def declaring(modes: Collection[str]) -> Iterator[None]:
    global _declared
    _declared = modes
    try:
        yield
    finally:
        _declared = ()


def reduced_modes() -> Collection[str]:
    """In an op's own judge or rounding model: the reduced modes that the kernel declares."""
    return _declared if active is None else active.reduced


@contextmanager
def in_float32() -> Iterator[None]:
    """Marks what a kernel must keep in float32, forward and backward, whatever the case's dtype."""
    with nullcontext() if active is None else active.wide():
        yield


@contextmanager
def estimating() -> Iterator[None]:
    """Marks steps that only work out a size for `rounding_error`. Errors inside their ops are left out."""
    if (run := active) is None or run.estimating:
        yield
        return
    run.estimating = True
    try:
        yield
    finally:
        run.estimating = False


def in_noisy_run() -> bool:
    """For leaving out, in the exact run, steps that only serve `rounding_error`."""
    return active is not None


def rounding_error(size: torch.Tensor) -> torch.Tensor:
    """Zeros; in a noisy run, one rounding error of a value as large as `size`.

    Use it for a rounding that correct kernels make and the reference's own steps do not show.
    """
    return torch.zeros_like(size) if active is None else active.error(size)


def gradient_error(x: torch.Tensor) -> torch.Tensor:
    """`x` unchanged, at a point where a correct kernel may round its gradient to the case's dtype."""
    if active is None or not x.requires_grad:
        return x
    run = active
    marked = x.view_as(x)
    marked.register_hook(lambda gradient: gradient + run.error(gradient))
    return marked
