"""The correct softmaxes and losses that faults are planted in: fused ones, and ones that go tile by tile."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, LOG2_E, Arithmetic
from .._shared.functions import exp_by_exp2, finite_or_zero
from .._shared.fused import Backward, fused
from .._shared.sums import row_mean, row_sum, tiles
from .._shared.types import Kernel, Pair


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x.masked_fill(~mask, -math.inf)


def below_peak(x: Tensor, mask: Tensor | None = None) -> Tensor:
    visible = masked(x.float(), mask)
    return visible - visible.amax(-1, keepdim=True)


def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None, ops: Arithmetic = EXACT) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        weights = ops.exp(below_peak(x.float() * scale, mask))
        y = (weights * ops.reciprocal(ops.sum(weights))).to(x.dtype)

        def backward(dy: Tensor) -> list[Tensor]:
            products = dy.float() * y
            return [scale * (products - y * ops.sum(products))]

        return y, backward

    return fused(run, x)


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    ops: Arithmetic = EXACT,
) -> Tensor:
    counted = (target != ignore_index)[:, None]
    index = target[:, None] * counted

    def run(logits: Tensor) -> tuple[Tensor, Backward]:
        shifted = below_peak(logits)
        weights = ops.exp(shifted)
        total = ops.sum(weights)
        loss = ops.log(total) - (1 - label_smoothing) * shifted.gather(1, index)
        if label_smoothing:
            loss = loss - label_smoothing / logits.shape[1] * ops.sum(shifted)

        def backward(dy: Tensor) -> list[Tensor]:
            slope = weights * ops.reciprocal(total) - label_smoothing / logits.shape[1]
            slope.scatter_add_(1, index, torch.full(index.shape, label_smoothing - 1.0))
            return [slope * dy[:, None] * counted]

        return loss[:, 0].where(counted[:, 0], 0), backward

    return fused(run, logits)


CORRECT: dict[str, Kernel] = {"cross_entropy": cross_entropy, "softmax": softmax}
OPERANDS = {"cross_entropy": "logits target", "softmax": "x mask"}
FORWARD_ONLY: tuple[str, ...] = ()


def peak_and_sum(x: Tensor, parts: Iterable[slice], scale: float = 1.0) -> Pair:
    """Each row's maximum, and its sum of exp_by_exp2(scale·(x - maximum)), in one online pass."""
    peak = x.new_full((*x.shape[:-1], 1), -math.inf)
    total = torch.zeros_like(peak)
    for tile in parts:
        higher = torch.maximum(peak, x[..., tile].amax(-1, keepdim=True))
        shift = finite_or_zero(higher)
        fresh = torch.exp2((x[..., tile] - shift) * (scale * LOG2_E)).sum(-1, keepdim=True)
        total = total * torch.exp2((peak - shift) * (scale * LOG2_E)) + fresh
        peak = higher
    return peak, total


def probabilities(x: Tensor, scale: float = 1.0) -> Tensor:
    peak, total = peak_and_sum(x, tiles(x.shape[-1]), scale)
    return torch.exp2((x - peak) * (scale * LOG2_E)) * total.reciprocal()


class _TiledSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: float) -> Tensor:
        y = probabilities(x.float(), scale).to(x.dtype)
        ctx.save_for_backward(y)
        ctx.scale = scale
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        y, wide = ctx.saved_tensors[0].float(), grad.float()
        return (y * (wide - row_sum(y * wide)) * ctx.scale).to(grad.dtype), None


class _TiledCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, ignore_index: int, smoothing: float) -> Tensor:
        wide, ignored = logits.float(), (target == ignore_index)[:, None]
        column = target[:, None].masked_fill(ignored, 0)
        peak, total = peak_and_sum(wide, tiles(wide.shape[-1]))
        gap = peak - wide.gather(1, column)
        if smoothing:
            gap = (1 - smoothing) * gap + smoothing * row_mean(peak - wide)
        ctx.save_for_backward(logits, column, ignored, peak, total)
        ctx.smoothing = smoothing
        return (gap + total.log2() * math.log(2)).masked_fill(ignored, 0.0).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        logits, column, ignored, peak, total = ctx.saved_tensors
        slope = exp_by_exp2(logits.float() - peak) * total.reciprocal() - ctx.smoothing / logits.shape[1]
        slope.scatter_add_(1, column, torch.full_like(peak, ctx.smoothing - 1))
        return (slope * grad[:, None]).masked_fill(ignored, 0.0).to(logits.dtype), None, None, None


def tiled_softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    y: Tensor = _TiledSoftmax.apply(masked(x, mask), scale)  # type: ignore[no-untyped-call]
    return y


def tiled_cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    loss: Tensor = _TiledCrossEntropy.apply(logits, target, ignore_index, label_smoothing)  # type: ignore[no-untyped-call]
    return loss
