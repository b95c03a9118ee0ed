"""The correct norms that faults are planted in: fused ones in any style of arithmetic, and tiled ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.fused import Backward, fused
from .._shared.sums import column_sum, row_mean
from .._shared.types import Kernel, Pair


def _norm(
    x: Tensor, weight: Tensor, bias: Tensor | None, eps: float, ops: Arithmetic, offset: float = 0.0
) -> Tensor:
    """Centred if there is a bias."""

    def mean(x: Tensor) -> Tensor:
        return ops.sum(x) * (1 / x.shape[-1])

    def run(x: Tensor, weight: Tensor, *bias: Tensor) -> tuple[Tensor, Backward]:
        wide, gain = x.float(), weight.float() + offset
        centre, variance = ops.moments(wide) if bias else (torch.zeros(()), mean(wide * wide))
        inverse = ops.rsqrt(variance + eps)
        unit = (wide - centre) * inverse

        def backward(dy: Tensor) -> list[Tensor]:
            dy = dy.float()
            weighted = dy * gain
            dx = inverse * (weighted - unit * mean(weighted * unit) - (mean(weighted) if bias else 0))
            return [dx, *(ops.sum(each.flatten(0, -2), 0)[0] for each in [dy * unit, dy][: 1 + len(bias)])]

        return sum(bias, unit * gain).to(weight.dtype), backward

    return fused(run, x, weight, *([] if bias is None else [bias]))


def rms_norm(
    x: Tensor, weight: Tensor, eps: float, ops: Arithmetic = EXACT, weight_offset: float = 0.0
) -> Tensor:
    return _norm(x, weight, None, eps, ops, weight_offset)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, ops: Arithmetic = EXACT) -> Tensor:
    return _norm(x, weight, bias, eps, ops)


def of_wide_sum(norm: Callable[..., Tensor], x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Pair:
    """`add_rms_norm` on any RMS norm, which gets the sum before it is rounded."""
    total = x.float() + residual.float()
    return norm(total, weight, eps), total.to(x.dtype)


def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float,
    ops: Arithmetic = EXACT,
    weight_offset: float = 0.0,
) -> Pair:
    return of_wide_sum(partial(rms_norm, ops=ops, weight_offset=weight_offset), x, residual, weight, eps)


CORRECT: dict[str, Kernel] = {"add_rms_norm": add_rms_norm, "layer_norm": layer_norm, "rms_norm": rms_norm}
OPERANDS = {"add_rms_norm": "x residual weight", "layer_norm": "x bias weight", "rms_norm": "x weight"}
FORWARD_ONLY: tuple[str, ...] = ()


class _TiledNorm(torch.autograd.Function):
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


def tiled_norm(
    x: Tensor, weight: Tensor, bias: Tensor | None, eps: float, project: Callable[[Tensor], Tensor] = row_mean
) -> Tensor:
    y: Tensor = _TiledNorm.apply(x, weight, bias, eps, project)  # type: ignore[no-untyped-call]
    return y


def tiled_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return tiled_norm(x, weight, None, eps)


def tiled_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return tiled_norm(x, weight, bias, eps)


tiled_add_rms_norm = partial(of_wide_sum, tiled_rms_norm)
