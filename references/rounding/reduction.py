"""How correct kernels round a log-sum-exp."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform.contract import in_float32, rounding_error


class _LogSumExp(torch.autograd.Function):
    """With the backward that kernels use: from the result as it was stored."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dims: tuple[int, ...]) -> Tensor:
        top = x.amax(dims, keepdim=True).nan_to_num(posinf=0, neginf=0)
        weights = (x - top).exp()
        with in_float32():
            total = weights.sum(dims, keepdim=True)
        y = (total + rounding_error(total).where(total > 0, 0)).log() + top
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        x, y = ctx.saved_tensors
        # However y is rounded, it stays at or above every x.
        return upstreams[0] * (x - y).clamp_max(0).exp(), None


def logsumexp(x: Tensor, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    y: Tensor = _LogSumExp.apply(x, dims)  # type: ignore[no-untyped-call]
    return y if keepdim else y.squeeze(dims)
