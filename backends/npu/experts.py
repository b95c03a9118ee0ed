"""Routing, dispatch and the experts' products.

The routing kernels give weights in the logits' dtype. The ops ask for float32, so the logits are widened.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._shared.ascend.chips import Family, family, function
from .._shared.ascend.grouped_matmul import grouped_operands
from .._shared.ascend.token_order import permute_tokens, unpermute_tokens
from .._shared.vendor_library import require
from . import layers

NORM_TYPES = {"softmax": 0, "sigmoid": 1}
COUNTS = 1  # expert_tokens_num_type


def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    require(k <= 1024, "the routing kernels pick at most 1024 experts")
    if renormalize:
        weights, ids, _ = function("npu_moe_gating_top_k_softmax_v2")(logits.float(), k=k, renorm=1)
    else:
        weights, ids, _ = function("npu_moe_gating_top_k_softmax")(logits.float(), k=k)
    return weights, ids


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
    kernel = function("npu_moe_gating_top_k")
    require(
        renormalize == (score == "sigmoid"),
        "npu_moe_gating_top_k renormalises a sigmoid, and never a softmax",
    )
    require(len(logits), "npu_moe_gating_top_k takes no empty batch")
    groups = groups or 1
    size = logits.shape[1] // groups
    require(
        size > 2 and groups * -(-size // 32) * 32 <= 2048,
        "npu_moe_gating_top_k takes groups of over 2 experts, and 2048 experts with each group padded to 32",
    )
    weights, ids, _ = kernel(
        logits.float(),
        k,
        bias=None if bias is None else bias.float(),
        k_group=top_groups or 1,
        group_count=groups,
        group_select_mode=int(bias is not None),  # a group's best two, or its best
        norm_type=NORM_TYPES[score],
        routed_scaling_factor=factor,
    )
    return weights, ids


def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    return permute_tokens(function("npu_moe_token_permute"), x, ids, experts)


def dispatch(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """`moe_permute` as vllm-ascend does it. Padding goes to one more expert, as if of another rank."""
    kernel = function("npu_moe_init_routing_v2")
    require(x.numel() and ids.numel(), "npu_moe_init_routing_v2 takes no empty tensor")
    require(experts < 10240, "npu_moe_init_routing_v2 takes fewer than 10240 experts")
    rows, index, counts, _ = kernel(
        x,
        ids.masked_fill(ids < 0, experts).int(),
        active_num=ids.numel(),
        expert_num=experts + 1,
        active_expert_range=[0, experts],
        expert_tokens_num_type=COUNTS,
        expert_tokens_num_flag=True,
    )
    return rows, index.view(ids.shape), counts


def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    return unpermute_tokens(function("npu_moe_token_unpermute"), rows, index, weights)


def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    return _grouped(x, weight, group_sizes, None)


def _grouped(x: Tensor, weight: Tensor, group_sizes: Tensor, bias: Tensor | None) -> Tensor:
    kernel = function("npu_grouped_matmul", needs="group_list_type")
    if family() is Family.P310:
        require(
            x.dtype == torch.float16 and weight.shape[1] % 16 == 0,
            "on the 310P, npu_grouped_matmul needs float16 and an output width that 16 divides",
        )
    x, weight, ends = grouped_operands(x, weight, group_sizes)
    biases = None if bias is None else [bias.float() if x.dtype == torch.bfloat16 else bias]
    y: Tensor = kernel(
        [x], [weight], bias=biases, group_list=ends, group_list_type=0, group_type=0, split_item=2
    )[0]
    return y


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
    """The five kernels of vllm-ascend's layer."""
    rows, index, counts = dispatch(x, ids, len(down_weight))
    inner = _grouped(rows, gate_up_weight, counts, gate_up_bias)
    inner = layers.activation(inner, activation, True, limit, alpha, offset)
    return moe_unpermute(_grouped(inner, down_weight, counts, down_bias), index, weights)
