"""How correct kernels round a group norm: as a layer norm, and in the long sums of the weight's gradient."""

from __future__ import annotations

from torch import Tensor

from kconform.contract import in_float32, rounding_error

from .layer_norm import mean_in_spreads, standardized


def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    rows = x.reshape(len(x), groups, x.shape[1:].numel() // groups)
    weight, bias = (each.view(-1, *[1] * (x.dim() - 2)) for each in (weight, bias))
    y = standardized(rows, eps).reshape(x.shape) * weight + bias
    if not (weight.requires_grad and x.numel()):
        return y
    with in_float32():
        # Kernels take sum(dy * x) - sum(dy) * mean over a channel's pixels, and both round at the size of x.
        level = mean_in_spreads(rows.detach(), eps) * (2 + 0.5 * x.shape[2:].numel() ** 0.5)
        return y + (weight - weight.detach()) * rounding_error(level.expand_as(rows)).reshape(x.shape)
