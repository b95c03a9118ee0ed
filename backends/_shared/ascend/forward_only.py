"""For an op that has a backward, but whose kernel for some option has none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from kconform import Unsupported


class _ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, kernel: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        ctx.kernel_name = name
        return kernel(*operands)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> NoReturn:
        raise Unsupported(f"{ctx.kernel_name} has no derivative")


def forward_only(name: str, kernel: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    y: Tensor = _ForwardOnly.apply(name, kernel, *operands)  # type: ignore[no-untyped-call]
    return y
