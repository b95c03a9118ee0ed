"""Routing, dispatch and the fused layer of experts."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import called, conversion

from .._shared.layouts import dense, unit_last_stride
from .._shared.vendor_library import require, takes
from .._shared.vllm_releases import OPS, entry, imported, ops
from .base import kernel, row_numbers

MOE = "vllm.model_executor.layers.fused_moe"
_GPT_OSS = (7.0, 1.702, 1.0)


def _choices(logits: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Where a router writes its weights and ids, and its scratch space."""
    weights = logits.new_empty(len(logits), k, dtype=torch.float32)
    return weights, torch.empty_like(weights, dtype=torch.int32), torch.empty_like(weights, dtype=torch.int32)


@kernel("moe_topk", calls="topk_softmax")
def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    called(f"{OPS}.topk_softmax")
    topk_softmax, choices = ops().topk_softmax, _choices(logits, k)
    if takes(topk_softmax, "renormalize"):
        topk_softmax(*choices, logits.contiguous(), renormalize)
    else:  # the same releases take float32 logits only
        require(not renormalize, "this vLLM's topk_softmax cannot renormalise")
        topk_softmax(*choices, logits.float().contiguous())
    return choices[:2]


@kernel("moe_route", calls="topk_softmax, topk_sigmoid or fused_grouped_topk")
def moe_route(
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    renormalize: bool = False,
    factor: float = 1.0,
) -> Any:
    if groups:
        require(bias is not None, "vLLM has a kernel for groups only with a bias")
        require(groups <= 32 and k <= 32, "the kernel for groups takes up to 32 of them, and k up to 32")
        # For softmax, this function first calls torch, in the logits' dtype.
        rows = (logits.float() if score == "softmax" else logits).contiguous()
        route = entry(f"{MOE}.router.grouped_topk_router.fused_grouped_topk")
        return route(rows, rows, k, renormalize, dense(bias), groups, top_groups, score, factor)
    require(score == "sigmoid" or factor == 1, "topk_softmax takes no factor")
    choices, scaling = _choices(logits, k), [factor] if score == "sigmoid" else []
    entry(f"{OPS}.topk_{score}")(*choices, unit_last_stride(logits), renormalize, dense(bias), *scaling)
    return choices[:2]


def _require_vectors(rows: Tensor) -> None:
    require(rows.shape[1] * rows.element_size() % 16 == 0, "a row must fill whole 16-byte vectors")


@kernel("moe_permute", calls="moe_permute")
def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    _require_vectors(x)
    permute = entry(f"{MOE}.moe_permute_unpermute.moe_permute")
    rows, _, starts, index, _ = permute(x.contiguous(), None, ids.contiguous(), experts)
    with conversion():  # padding is sorted behind the last expert
        return rows, index.view(ids.shape).masked_fill(ids < 0, -1), starts.diff()


@kernel("moe_unpermute", calls="moe_unpermute")
def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    _require_vectors(rows)
    with conversion():  # the kernel skips what lies behind the last expert
        places = index.masked_fill(index < 0, len(rows)).int().contiguous()
    starts = torch.tensor([0, len(rows)], device=rows.device)
    out = rows.new_empty(len(index), rows.shape[1])
    unpermute = entry(f"{MOE}.moe_permute_unpermute.moe_unpermute")
    unpermute(out, rows.contiguous(), weights.contiguous(), places, starts)
    return out


def expert_activation(
    activation: str, settings: tuple[float | None, float, float], weight: Tensor, bias: Tensor | None
) -> tuple[str, Tensor, Tensor | None]:
    """vLLM's name for the activation, and the first weight and bias in the order that it reads."""
    require(activation != "relu", "vLLM's experts have no gated relu")
    if settings == (None, 1, 0):
        return activation, weight, dense(bias)
    require(settings == _GPT_OSS, "vLLM's experts clamp only with gpt-oss's limit, alpha and offset")
    return "swigluoai", _interleaved(weight), None if bias is None else _interleaved(bias)


def _interleaved(halves: Tensor) -> Tensor:
    return torch.stack(halves.chunk(2, 1), 2).flatten(1, 2).contiguous()


@kernel("fused_moe", calls="fused_experts")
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
    weights_on_input: bool = False,
) -> Any:
    require(not weights_on_input or gate_up_bias is None, "vLLM would weight the first bias with the input")
    name, first, first_bias = expert_activation(
        activation, (limit, alpha, offset), gate_up_weight, gate_up_bias
    )
    with conversion():  # only with a map of experts does it clear the rows of the ids that it skips
        expert_map = row_numbers(first) if (ids < 0).any() else None
    return entry(f"{MOE}.fused_moe.fused_experts")(
        *(x.contiguous(), unit_last_stride(first), unit_last_stride(down_weight)),
        *(weights.contiguous(), ids.int().contiguous()),
        activation=imported(f"{MOE}.activation.MoEActivation")(name),
        apply_router_weight_on_input=weights_on_input,
        expert_map=expert_map,
        quant_config=imported(f"{MOE}.config.biased_moe_quant_config")(first_bias, dense(down_bias)),
    )
