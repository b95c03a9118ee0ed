"""How correct kernels round an expert's last product, which the routing weight may meet before or after."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from . import combine


class _UnderflowOfGradient(torch.autograd.Function):
    """Zeros, which send back what the gradient of `rows` [T,k,C] loses when it is stored."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, width: int) -> Tensor:
        ctx.shape = rows.shape
        return rows.new_zeros(*rows.shape[:-1], width)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        upstream = upstreams[0]
        # Tokens with one upstream gradient all lose the same.
        shape = ctx.shape[-1:] if (upstream == upstream[:1]).all() else ctx.shape
        return rounding_error(upstream.new_zeros(shape)).expand(ctx.shape), None


def weighted_projection(
    project: Callable[..., Tensor],
    inner: Tensor,
    weights: Tensor,
    ids: Tensor,
    weight: Tensor,
    bias: Tensor | None,
) -> Tensor:
    """A kernel that weights `inner` first stores other values, and in float16 those underflow elsewhere."""
    shares = weights[..., None]
    with in_float32():
        rows = inner * shares
    of_gradient = _UnderflowOfGradient.apply(rows, weight.shape[1])  # type: ignore[no-untyped-call]
    underflow = rounding_error(torch.zeros_like(inner))
    with in_float32(), estimating():
        inner = inner + (underflow / shares.detach()).where(shares != 0, 0)
    results = combine.weighted(project(inner, ids, weight, bias), weights)
    with in_float32():
        return results.add(of_gradient)
