"""Positions, feed-forward layers, norms and the loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}


def _at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    half = cos.shape[-1]
    first, second = (
        (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
        if interleaved
        else (slice(half), slice(half, 2 * half))
    )
    a, b, cos, sin = x[..., first], x[..., second], cos.unsqueeze(2), sin.unsqueeze(2)
    y = x.clone(memory_format=torch.contiguous_format)
    y[..., first] = a * cos - b * sin
    y[..., second] = b * cos + a * sin
    return y


def rope_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(dtype, torch.float32)
    frequencies = 1 / base ** (torch.arange(0, dim, 2, dtype=wide, device=positions.device) / dim)
    angles = torch.outer(positions.to(wide), frequencies)
    return angles.cos().to(dtype), angles.sin().to(dtype)


def ffn(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    gate_weight: Tensor | None,
    up_bias: Tensor | None,
    gate_bias: Tensor | None,
    down_bias: Tensor | None,
) -> Tensor:
    inner = _ACTIVATIONS[activation](F.linear(x, up_weight, up_bias))
    if gate_weight is not None:
        inner = inner * F.linear(x, gate_weight, gate_bias)
    return F.linear(inner, down_weight, down_bias)


def activation(x: Tensor, kind: str, gated: bool) -> Tensor:
    called(f"torch.nn.functional.{kind.removesuffix('_tanh')}", composed=gated)
    if not gated:
        return _ACTIVATIONS[kind](x)
    half = x.shape[-1] // 2
    return _ACTIVATIONS[kind](x[..., :half]) * x[..., half:]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight, bias)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, [x.shape[-1]], weight, eps)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight, eps), total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, [x.shape[-1]], weight, bias, eps)


def softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    called("torch.softmax", composed=scale != 1 or mask is not None)
    scores = x if scale == 1 else x * scale
    return (scores if mask is None else scores.masked_fill(~mask, -math.inf)).softmax(-1)


def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    return F.cross_entropy(
        _at_least_float32(logits),
        target,
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    ).float()
