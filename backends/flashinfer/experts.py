"""Routing and the experts' layers."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.flash_attention import capability, cumulative
from .._shared.layouts import aligned
from .._shared.vendor_library import refusals, require
from .base import FLOATS, kernel, workspace

_GATED = {"silu": "Swiglu", "gelu": "Geglu", "gelu_tanh": "GegluTanh"}


def _require_vectors(weight: Tensor) -> None:
    require(all(size % 8 == 0 for size in weight.shape[1:]), "the layers' widths must be multiples of 8")


@kernel("moe_route", "fused_moe.fused_topk_deepseek", FLOATS)
def moe_route(
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    renormalize: bool = False,
    factor: float = 1.0,
) -> tuple[Tensor, Tensor]:
    from flashinfer.fused_moe import fused_topk_deepseek

    require(capability() >= 89, "the router needs compute capability 8.9")
    require(score == "sigmoid" and renormalize, "the router takes sigmoids, and always renormalises")
    require(bias is not None or not groups, "the router values a group by its two best, as with a bias")
    require((groups or 1) <= 32, "the router takes up to 32 groups")
    # Its weights have the logits' dtype.
    logits = aligned(logits.float())
    bias = logits.new_zeros(logits.shape[1]) if bias is None else aligned(bias.float())
    weights, ids = (logits.new_empty(len(logits), k, dtype=dtype) for dtype in (torch.float32, torch.int32))
    # It wants groups * top_groups >= k, even of one group.
    with refusals("Invalid configuration"):
        fused_topk_deepseek(logits, bias, groups or 1, top_groups or 1, k, factor, weights, ids)
    return weights, ids


def note_padding(ids: Tensor) -> None:
    if (ids < 0).any():
        assume("an expert of -1 is left out, as one on another rank is")


def _up_first(gate_up: Tensor) -> Tensor:
    return aligned(gate_up.roll(gate_up.shape[1] // 2, 1))


@kernel("fused_moe", "cutlass_fused_moe", prepare=note_padding)
def fused_moe(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
) -> Tensor:
    import flashinfer

    require(capability() >= 89, "the fused experts need compute capability 8.9")
    require(activation in _GATED, "the fused experts' gated activations are silu and gelu")
    _require_vectors(down_weight)
    options: dict[str, Any] = {"activation_type": getattr(flashinfer.ActivationType, _GATED[activation])}
    if gate_up_bias is not None or down_bias is not None:  # it takes both or neither
        first = x.new_zeros(gate_up_weight.shape[:2]) if gate_up_bias is None else _up_first(gate_up_bias)
        second = x.new_zeros(down_weight.shape[:2]) if down_bias is None else aligned(down_bias)
        options.update(fc1_expert_biases=first, fc2_expert_biases=second)
    if limit is not None or alpha != 1 or offset:
        numbers = {"swiglu_alpha": alpha, "swiglu_beta": offset, "swiglu_limit": limit or math.inf}
        options |= {name: weights.new_full((len(down_weight),), number) for name, number in numbers.items()}
    y = x.new_empty(x.shape)
    routing = aligned(x), aligned(ids.int()), aligned(weights)
    flashinfer.cutlass_fused_moe(
        *routing, _up_first(gate_up_weight), aligned(down_weight), x.dtype, [], output=y, **options
    )
    return y


@kernel("grouped_linear", "SegmentGEMMWrapper")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Any:
    import flashinfer

    _require_vectors(weight)
    starts = cumulative(group_sizes).long()
    wrapper = flashinfer.SegmentGEMMWrapper(workspace(x.device))
    return wrapper.run(aligned(x), aligned(weight), len(weight), weight_column_major=True, seg_indptr=starts)
