"""Layers whose result is quantised row by row."""

from __future__ import annotations

import torch
from torch import Tensor

from . import layers
from .base import backend
from .experts import quantize


@backend.kernel("add_rms_norm_quantize", calls="torch.nn.functional.rms_norm", composed=True)
def add_rms_norm_quantize(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    y, total = layers.add_rms_norm(x, residual, weight, eps)
    return *quantize(y, to), total


@backend.kernel("activation_quantize", composed=True)
def activation_quantize(x: Tensor, kind: str, to: torch.dtype) -> tuple[Tensor, Tensor]:
    return quantize(layers.activation(x, kind, gated=True), to)
