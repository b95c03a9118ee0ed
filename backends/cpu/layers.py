"""Positions, feed-forward layers, norms and the loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called

from .rope_scaling import scaled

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


def _positions_by_frequency(positions: Tensor, sections: Sequence[int], interleaved: bool) -> Tensor:
    rows = positions[:, :, None]
    if not interleaved:
        return torch.cat([row.expand(-1, length) for row, length in zip(rows, sections, strict=True)], 1)
    chosen = rows[0].repeat(1, sum(sections))
    for row in (1, 2):
        chosen[:, row : 3 * sections[row] : 3] = rows[row]
    return chosen


def rope_table(
    positions: Tensor,
    dim: int,
    base: float,
    dtype: torch.dtype,
    scaling: Mapping[str, Any] | None = None,
    sections: Sequence[int] | None = None,
    interleaved_sections: bool = False,
) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(dtype, torch.float32)
    frequencies = 1 / base ** (torch.arange(0, dim, 2, dtype=wide, device=positions.device) / dim)
    length = 1.0
    if scaling:
        frequencies, length = scaled(frequencies, base, positions, **scaling)
    columns = (
        _positions_by_frequency(positions, sections, interleaved_sections) if sections else positions[:, None]
    )
    angles = columns.to(wide) * frequencies
    return angles.cos().mul_(length).to(dtype), angles.sin().mul_(length).to(dtype)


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


def activation(
    x: Tensor,
    kind: str,
    gated: bool,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    squared: bool = False,
) -> Tensor:
    if limit is not None or alpha != 1 or offset:
        return _clamped_swiglu(x, limit or math.inf, alpha, offset)
    called(f"torch.nn.functional.{kind.removesuffix('_tanh')}", composed=gated or squared)
    half = x.shape[-1] // 2
    y = _ACTIVATIONS[kind](x[..., :half] if gated else x)
    y = y.square() if squared else y
    return y * x[..., half:] if gated else y


def _clamped_swiglu(x: Tensor, limit: float, alpha: float, offset: float) -> Tensor:
    called("torch.clamp and sigmoid", composed=True)
    gate, up = _at_least_float32(x).chunk(2, -1)
    gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return (gate * (alpha * gate).sigmoid() * (up + offset)).to(x.dtype)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight, bias)


def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0) -> Tensor:
    if not weight_offset:
        return F.rms_norm(x, [x.shape[-1]], weight, eps)
    gain = _at_least_float32(weight) + weight_offset
    return F.rms_norm(_at_least_float32(x), [x.shape[-1]], gain, eps).to(x.dtype)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float = 0.0
) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight, eps, weight_offset), total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, [x.shape[-1]], weight, bias, eps)


def softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    called("torch.softmax", composed=scale != 1 or mask is not None)
    # A scale over 1 can take the scores beyond float16.
    scores = x if scale == 1 else (_at_least_float32(x) if abs(scale) > 1 else x) * scale
    return (scores if mask is None else scores.masked_fill(~mask, -math.inf)).softmax(-1).to(x.dtype)


def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    return F.cross_entropy(
        _at_least_float32(logits),
        target,
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    ).float()
