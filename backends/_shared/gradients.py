"""Limits that only a library's backward has."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

from kconform import Unsupported


def before_backward(y: Tensor, step: Callable[[Tensor], Tensor]) -> Tensor:
    """`y`, whose upstream gradient will go through `step`."""
    if y.requires_grad:
        y.register_hook(step)
    return y


def forward_only(y: Tensor, limit: str) -> Tensor:
    """`y`, whose backward is unsupported. The forward is still judged."""

    def decline(_: Tensor) -> Tensor:
        raise Unsupported(limit)

    return before_backward(y, decline)
