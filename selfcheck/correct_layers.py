"""Correct layers: fused ones in each style of arithmetic, and eager ones as models write them."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from . import _layers
from ._arithmetic import APPROXIMATE, EXACT, LOG2_E, STYLES, Arithmetic, Backward, fused

catalogue = Catalogue()
eager = partial(catalogue.correct, name="eager steps", plain=True)

for name, ops in STYLES.items():
    for op in ("activation", "linear", "rms_norm", "add_rms_norm", "layer_norm", "softmax", "cross_entropy"):
        catalogue.correct(op, name)(partial(getattr(_layers, op), ops=ops))
    project, activate = partial(_layers.linear, ops=ops), partial(_layers.activation, ops=ops)
    catalogue.correct("grouped_linear", name)(partial(_layers.grouped_linear, project=project))
    if ops is not EXACT:
        catalogue.correct("ffn", name)(partial(_layers.ffn, project=project, activate=activate))


@catalogue.correct("ffn", "float32 throughout")
def _wide_ffn(x: Tensor, **others: Any) -> Tensor:
    others = {name: each.float() if isinstance(each, Tensor) else each for name, each in others.items()}
    return _layers.ffn(x.float(), **others).to(x.dtype)


@eager("activation")
def _activation(x: Tensor, kind: str, gated: bool) -> Tensor:
    if gated:
        first, second = x.chunk(2, -1)
        return _activation(first, kind, False) * second
    if kind == "gelu_tanh":
        # The cube of a large value does not belong in float16.
        wide = x.float()
        return 0.5 * x * (1 + torch.tanh((0.79788456 * wide * (1 + 0.044715 * wide * wide)).to(x.dtype)))
    if kind == "gelu":
        return x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))
    return x * torch.sigmoid(x) if kind == "silu" else torch.maximum(x, torch.zeros_like(x))


@eager("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = torch.matmul(x, weight.T)
    return y if bias is None else y + bias


eager("ffn")(partial(_layers.ffn, project=_linear, activate=_activation))


@eager("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


@eager("add_rms_norm")
def _add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return _rms_norm(total, weight, eps), total


@eager("layer_norm")
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    wide = x.float()
    centred = wide - wide.mean(-1, keepdim=True)
    return (centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight + bias


class _RunningMean(Arithmetic):
    """Welford's update along the whole row, as ONNX Runtime's SkipLayerNormalization has it on the CPU."""

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, squares = np.zeros((2, *x.shape[:-1]), np.float32)
        for count, column in enumerate(x.detach().movedim(-1, 0).numpy(), 1):
            step = column - mean
            mean += step / count
            squares += step * (column - mean)
        return torch.from_numpy(mean)[..., None], torch.from_numpy(squares)[..., None] / x.shape[-1]


catalogue.correct("layer_norm", "one running mean")(partial(_layers.layer_norm, ops=_RunningMean()))


@eager("softmax")
def _softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    scores = x.float() * scale
    scores = scores if mask is None else scores.masked_fill(~mask, -math.inf)
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


@catalogue.correct("softmax", "online, in powers of two")
def _online_softmax(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        wide = x.float() if mask is None else x.float().masked_fill(~mask, -math.inf)
        top, total = torch.full((*x.shape[:-1], 1), -1e30), torch.zeros(())
        for part in wide.chunk(8, -1):
            old, top = top, torch.maximum(top, part.amax(-1, keepdim=True))
            total = total * ((old - top) * (scale * LOG2_E)).exp2()
            total = total + ((part - top) * (scale * LOG2_E)).exp2().sum(-1, keepdim=True)
        y = ((wide - top) * (scale * LOG2_E)).exp2() / total
        return y.to(x.dtype), lambda dy: [y * (dy - (dy * y).sum(-1, keepdim=True)) * scale]

    return fused(run, x)


@eager("cross_entropy")
def _cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    logs = logits.float().log_softmax(-1)
    loss = F.nll_loss(logs, target, ignore_index=ignore_index, reduction="none")
    if label_smoothing:
        loss = torch.lerp(loss, -logs.mean(-1), label_smoothing)
    return loss * (target != ignore_index)


@catalogue.correct("cross_entropy", "slope stored by the forward")
def _stored_slope(logits: Tensor, **others: Any) -> Tensor:
    def run(logits: Tensor) -> tuple[Tensor, Backward]:
        with torch.enable_grad():
            leaf = logits.detach().requires_grad_()
            loss = _layers.cross_entropy(leaf, **others)
            (slope,) = torch.autograd.grad(loss, leaf, torch.ones_like(loss))
        return loss, lambda dy: [slope * dy[:, None]]

    return fused(run, logits)


catalogue.correct("rope", "float32 throughout")(_layers.rope)


@eager("rope")
def _rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    width = 2 * cos.shape[-1]
    turning = x[..., :width]
    if interleaved:
        partner = torch.stack([-turning[..., 1::2], turning[..., ::2]], -1).flatten(-2)
        cos, sin = cos.repeat_interleave(2, -1), sin.repeat_interleave(2, -1)
    else:
        partner = torch.cat([-turning[..., width // 2 :], turning[..., : width // 2]], -1)
        cos, sin = cos.repeat(1, 1, 2), sin.repeat(1, 1, 2)
    turned = turning * cos[:, :, None].to(x.dtype) + partner * sin[:, :, None].to(x.dtype)
    return torch.cat([turned, x[..., width:]], -1)


@catalogue.correct("rope", "in place, turned back for the gradient", overwrites=["x"])
def _rope_in_place(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        turned = _layers.rope(x.double(), cos, sin, interleaved)
        return x.detach().copy_(turned), lambda dy: [_layers.rope(dy, cos, -sin, interleaved)]

    return fused(run, x)


eager("rope_table")(_layers.rope_table)


@catalogue.correct("rope_table", "approximate exp, angles in turns")
def _fast_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    frequencies = APPROXIMATE.exp(torch.arange(0, dim, 2) * (-math.log(base) / dim))
    turns = positions[:, None] * frequencies * (0.5 / math.pi)
    return _layers.table((turns - turns.round()) * (2 * math.pi), dtype)


@catalogue.correct("rope_table", "divided by wavelengths")
def _divided_table(positions: Tensor, dim: int, base: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return _layers.table(positions[:, None] / base ** (torch.arange(dim // 2) * (2 / dim)), dtype)
