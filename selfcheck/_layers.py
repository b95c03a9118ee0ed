"""Fused layers: each reads its operands, works in float32, and has a backward of its own."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ._arithmetic import EXACT, Arithmetic, Backward, fused

_TANH_SCALE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def value_and_slope(x: Tensor, kind: str, ops: Arithmetic) -> tuple[Tensor, Tensor]:
    if kind == "relu":
        return x.clamp_min(0), (x > 0).float()
    if kind == "silu":
        gate = ops.sigmoid(x)
        return x * gate, gate * (1 + x * (1 - gate))
    if kind == "gelu":
        share = 0.5 + 0.5 * ops.erf(x / math.sqrt(2))
        return x * share, share + x * ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    tanh = ops.tanh(_TANH_SCALE * x * (1 + _CUBIC * x * x))
    inner_slope = _TANH_SCALE * (1 + 3 * _CUBIC * x * x)
    return 0.5 * x * (1 + tanh), 0.5 * (1 + tanh) + 0.5 * x * ((1 - tanh * tanh) * inner_slope)


def activation(x: Tensor, kind: str, gated: bool = False, ops: Arithmetic = EXACT) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        width = x.shape[-1] // (1 + gated)
        y, slope = value_and_slope(x[..., :width].float(), kind, ops)
        if not gated:
            return y.to(x.dtype), lambda dy: [dy * slope]
        gate = x[..., width:].float()
        return (y * gate).to(x.dtype), lambda dy: [torch.cat([dy * gate * slope, dy * y], -1)]

    return fused(run, x)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, ops: Arithmetic = EXACT) -> Tensor:
    def run(x: Tensor, weight: Tensor, *bias: Tensor) -> tuple[Tensor, Backward]:
        rows, matrix = x.flatten(0, -2).float(), weight.float()

        def backward(dy: Tensor) -> list[Tensor]:
            dy = dy.flatten(0, -2).float()
            dx = ops.matmul(dy, matrix).view(x.shape)
            return [dx, ops.matmul(dy.T, rows), *(ops.sum(dy, 0)[0] for _ in bias)]

        y = sum(bias, ops.matmul(rows, matrix.T))
        return y.to(x.dtype).view(*x.shape[:-1], len(weight)).clone(), backward

    return fused(run, x, weight, *([] if bias is None else [bias]))


def ffn(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    project: Callable[[Tensor, Tensor, Tensor | None], Tensor] = linear,
    activate: Callable[[Tensor, str, bool], Tensor] = activation,
) -> Tensor:
    """Three kernels, with the inner activations stored in x's dtype."""
    inner = project(x, up_weight, up_bias)
    if gate_weight is not None:
        inner = torch.cat([inner, project(x, gate_weight, gate_bias)], -1)
    return project(activate(inner, activation, gate_weight is not None), down_weight, down_bias)


def grouped_linear(
    x: Tensor, weight: Tensor, group_sizes: Tensor, project: Callable[[Tensor, Tensor], Tensor] = linear
) -> Tensor:
    return torch.cat(list(map(project, x.tensor_split(group_sizes.cumsum(0)[:-1].tolist()), weight.unbind())))


def _norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float, ops: Arithmetic) -> Tensor:
    """Centred if there is a bias."""

    def mean(x: Tensor) -> Tensor:
        return ops.sum(x) * (1 / x.shape[-1])

    def run(x: Tensor, weight: Tensor, *bias: Tensor) -> tuple[Tensor, Backward]:
        wide = x.float()
        centre, variance = ops.moments(wide) if bias else (torch.zeros(()), mean(wide * wide))
        inverse = ops.rsqrt(variance + eps)
        unit = (wide - centre) * inverse

        def backward(dy: Tensor) -> list[Tensor]:
            dy = dy.float()
            weighted = dy * weight
            dx = inverse * (weighted - unit * mean(weighted * unit) - (mean(weighted) if bias else 0))
            return [dx, *(ops.sum(each.flatten(0, -2), 0)[0] for each in [dy * unit, dy][: 1 + len(bias)])]

        return sum(bias, unit * weight).to(weight.dtype), backward

    return fused(run, x, weight, *([] if bias is None else [bias]))


def rms_norm(x: Tensor, weight: Tensor, eps: float, ops: Arithmetic = EXACT) -> Tensor:
    return _norm(x, weight, None, eps, ops)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, ops: Arithmetic = EXACT) -> Tensor:
    return _norm(x, weight, bias, eps, ops)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, ops: Arithmetic = EXACT
) -> tuple[Tensor, Tensor]:
    total = x.float() + residual.float()
    return rms_norm(total, weight, eps, ops), total.to(x.dtype)


def softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None, ops: Arithmetic = EXACT) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        scores = x.float() * scale
        scores = scores if mask is None else scores.masked_fill(~mask, -math.inf)
        weights = ops.exp(scores - scores.amax(-1, keepdim=True))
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
        shifted = logits.float() - logits.amax(-1, keepdim=True)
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


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """As a product of complex numbers."""
    pairs, wide = cos.shape[-1], x.float()
    first = torch.arange(pairs) * (1 + interleaved)
    second = first + (1 if interleaved else pairs)
    turn = torch.complex(cos.float(), sin.float())[:, :, None]
    turned = torch.complex(wide[..., first], wide[..., second]) * turn
    return wide.index_copy(-1, first, turned.real).index_copy(-1, second, turned.imag).to(x.dtype)


def frequencies(dim: int, base: float) -> Tensor:
    return torch.pow(base, -torch.arange(0, dim, 2) / dim)


def table(angles: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return angles.cos().to(dtype), angles.sin().to(dtype)


def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return table(positions[:, None] * frequencies(dim, base), dtype)
