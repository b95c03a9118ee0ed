"""Routing, grouped products and quantisation."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called

from .base import refuse_graphs


def moe_topk(logits: Tensor, k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(logits.dtype, torch.float32)
    weights, ids = logits.softmax(-1, dtype=wide).float().topk(k)
    return (weights / weights.sum(-1, keepdim=True) if renormalize else weights), ids


def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    refuse_graphs(x)
    return torch.cat(list(map(F.linear, x.split(group_sizes.tolist()), weight.unbind())))


def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    largest = torch.finfo(to).max if to.is_floating_point else torch.iinfo(to).max
    scale = x.abs().amax(-1).float() / largest
    scaled = (x.float() / scale.masked_fill(scale == 0, 1)[..., None]).clamp(-largest, largest)
    return (scaled if to.is_floating_point else scaled.round()).to(to), scale


def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None,
) -> Tensor:
    called("torch.nn.functional.linear", composed=True)
    wide = torch.promote_types(out_dtype, torch.float32)
    y = F.linear(x.to(wide), weight.to(wide)) * x_scale[:, None] * weight_scale
    return (y if bias is None else y + bias).to(out_dtype)
