"""Giving a kernel a backward of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Backward = Callable[..., Sequence[Tensor | None]]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., tuple[Tensor, Backward]], *inputs: Tensor) -> Tensor:
        result, ctx.run_backward = run(*inputs)
        # An alias, since the backward may hold the result, and the result would then hold itself.
        return result.detach()

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.run_backward(*upstreams)


def fused(run: Callable[..., tuple[Tensor, Backward]], *inputs: Tensor) -> Tensor:
    """A kernel with a backward of its own: `run` gives its result, and a function for its gradients."""
    result: Tensor = _Fused.apply(run, *inputs)  # type: ignore[no-untyped-call]
    return result
