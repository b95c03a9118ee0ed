"""Tiling, ragged batches and the row-wise kernels of the unseen batch."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

LOG2_E = math.log2(math.e)
MOST_TILES = 16


def tile_size(length: int) -> int:
    return 64 * max(1, math.ceil(length / (64 * MOST_TILES)))


def tiles(length: int) -> list[slice]:
    size = tile_size(length)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def exp(x: Tensor) -> Tensor:
    return torch.exp2(x * LOG2_E)


def row_sum(x: Tensor) -> Tensor:
    total = x.new_zeros((*x.shape[:-1], 1))
    for tile in tiles(x.shape[-1]):
        total = total + x[..., tile].sum(-1, keepdim=True)
    return total


def row_mean(x: Tensor) -> Tensor:
    return row_sum(x) * (1 / x.shape[-1])


def column_sum(x: Tensor) -> Tensor:
    return row_sum(x.reshape(-1, x.shape[-1]).T).squeeze(-1)


def product(x: Tensor, weight: Tensor, accumulator: torch.dtype = torch.float32) -> Tensor:
    """x times the transposed weight, accumulated over tiles of the inner axis."""
    size = tile_size(x.shape[-1])
    lefts, rights = x.to(accumulator).split(size, -1), weight.to(accumulator).split(size, -1)
    total: Tensor = lefts[0] @ rights[0].mT
    for left, right in zip(lefts[1:], rights[1:], strict=True):
        total = total + left @ right.mT
    return total


def buckets(*lengths: Tensor) -> Iterator[Tensor]:
    """Indices of the segments whose lengths lie within a factor of four: they share a padded launch."""
    key = torch.zeros_like(lengths[0])
    for length in lengths:
        key = key * 32 + (torch.log2(length + 1.0) / 2).ceil().long()
    for value in key.unique():
        yield (key == value).nonzero().squeeze(1)


def padded_rows(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Each segment's row numbers, padded with row 0, and which of them are real."""
    steps = torch.arange(int(lengths.max()))
    real = steps < lengths[:, None]
    return (starts[:, None] + steps) * real, real


def in_row_order(values: list[Tensor], rows: list[Tensor]) -> Tensor:
    return torch.cat(values)[torch.cat(rows).argsort()]


def finite_or_zero(peak: Tensor) -> Tensor:
    return peak.masked_fill(peak == -math.inf, 0.0)


def peak_and_sum(x: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
    """Each row's maximum, and its sum of exp(scale·(x - maximum)), in one online pass."""
    peak = x.new_full((*x.shape[:-1], 1), -math.inf)
    total = torch.zeros_like(peak)
    for tile in tiles(x.shape[-1]):
        higher = torch.maximum(peak, x[..., tile].amax(-1, keepdim=True))
        shift = finite_or_zero(higher)
        fresh = torch.exp2((x[..., tile] - shift) * (scale * LOG2_E)).sum(-1, keepdim=True)
        total = total * torch.exp2((peak - shift) * (scale * LOG2_E)) + fresh
        peak = higher
    return peak, total


def probabilities(x: Tensor, scale: float = 1.0) -> Tensor:
    peak, total = peak_and_sum(x, scale)
    return torch.exp2((x - peak) * (scale * LOG2_E)) * total.reciprocal()


class Softmax(torch.autograd.Function):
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


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, ignore_index: int, smoothing: float) -> Tensor:
        wide, ignored = logits.float(), (target == ignore_index)[:, None]
        column = target[:, None].masked_fill(ignored, 0)
        peak, total = peak_and_sum(wide)
        gap = peak - wide.gather(1, column)
        if smoothing:
            gap = (1 - smoothing) * gap + smoothing * row_mean(peak - wide)
        ctx.save_for_backward(logits, column, ignored, peak, total)
        ctx.smoothing = smoothing
        return (gap + total.log2() * math.log(2)).masked_fill(ignored, 0.0).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        logits, column, ignored, peak, total = ctx.saved_tensors
        slope = exp(logits.float() - peak) * total.reciprocal() - ctx.smoothing / logits.shape[1]
        slope.scatter_add_(1, column, torch.full_like(peak, ctx.smoothing - 1))
        return (slope * grad[:, None]).masked_fill(ignored, 0.0).to(logits.dtype), None, None, None


class Norm(torch.autograd.Function):
    """LayerNorm with a bias, RMSNorm without. `project` is the backward's mean of dy·weight·x̂."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        eps: float,
        project: Callable[[Tensor], Tensor],
    ) -> Tensor:
        wide = x.float()
        if bias is not None:
            wide = wide - row_mean(wide)
            wide = wide - row_mean(wide)  # What rounding left of a large common offset.
        inverse = torch.rsqrt(row_mean(wide * wide) + eps)
        unit = wide * inverse
        ctx.save_for_backward(unit, inverse, weight)
        ctx.centred, ctx.project, ctx.dtype = bias is not None, project, x.dtype
        if bias is None:
            return unit.to(weight.dtype) * weight
        return (unit * weight.float() + bias.float()).to(weight.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        unit, inverse, weight = ctx.saved_tensors
        wide = grad.float()
        weighted = wide * weight.float()
        along = unit * ctx.project(weighted * unit)
        d_bias = None
        if ctx.centred:
            along = along + row_mean(weighted)
            d_bias = column_sum(wide).to(weight.dtype)
        d_x = ((weighted - along) * inverse).to(ctx.dtype)
        return d_x, column_sum(wide * unit).to(weight.dtype), d_bias, None, None


def normalise(
    x: Tensor, weight: Tensor, bias: Tensor | None, eps: float, project: Callable[[Tensor], Tensor] = row_mean
) -> Tensor:
    y: Tensor = Norm.apply(x, weight, bias, eps, project)  # type: ignore[no-untyped-call]
    return y
