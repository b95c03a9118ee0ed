"""Routers and experts. Each call goes to a model whose layer has the case's options."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from kconform import Unsupported, called, conversion

from .base import backend, modeling

ACTIVATIONS = {"relu": "relu", "silu": "silu", "gelu": "gelu", "gelu_tanh": "gelu_pytorch_tanh"}


def _layer(model: str, name: str, /, **config: Any) -> Any:
    """With no parameters of its own: each call swaps in the case's tensors."""
    called(f"transformers {name}", composed=True)
    with torch.device("meta"):
        return getattr(modeling(model), name)(SimpleNamespace(**config))


@backend.kernel("moe_route", dtypes=("float16", "bfloat16", "float32"), composed=True)
def moe_route(
    logits: Tensor,
    k: int,
    score: str,
    bias: Tensor | None,
    groups: int | None,
    top_groups: int | None,
    renormalize: bool,
    factor: float,
) -> tuple[Tensor, Tensor]:
    # Some routers give weights in the logits' dtype, so all are given float32 logits.
    wide, experts = logits.float(), logits.shape[1]
    # A router begins with a projection.
    tensors, zeros = {"weight": torch.eye(experts, device=wide.device)}, wide.new_zeros(experts)
    plain = groups is None and factor == 1
    if score == "sigmoid" and experts > 1 and (bias is not None or groups is None):
        router = "deepseek_v3", "DeepseekV3TopkRouter"
        tensors["e_score_correction_bias"] = zeros if bias is None else bias
    elif score == "softmax" and bias is None and not renormalize:
        router = ("qwen3_moe", "Qwen3MoeTopKRouter") if plain else ("deepseek_v2", "DeepseekV2TopkRouter")
    elif score == "softmax" and plain and renormalize and bias is None:
        router = "gpt_oss", "GptOssTopKRouter"
        tensors["bias"] = zeros
    elif score == "softmax" and plain and renormalize and bias is not None:
        router = "ernie4_5_moe", "Ernie4_5_MoeTopKRouter"
        tensors["moe_statics.e_score_correction_bias"] = bias[None]
    else:
        raise Unsupported("none of the routers of DeepSeek, Qwen3, gpt-oss and ERNIE has these options")
    layer = _layer(
        router[0],
        router[1],
        **dict.fromkeys(("hidden_size", "num_experts", "num_local_experts"), experts),
        num_experts_per_tok=k,
        n_group=groups or 1,
        topk_group=top_groups or 1,
        topk_method="group_limited_greedy" if groups else "greedy",
        norm_topk_prob=renormalize,
        routed_scaling_factor=factor,
        moe_norm_min=1e-12,
    )
    _, weights, ids = functional_call(layer, tensors, (wide,))
    return weights, ids


def _fits_grouped_mm(weight: Tensor) -> bool:
    """torch's grouped product takes dense matrices whose rows are aligned to 16 bytes."""
    steps = (weight.data_ptr(), *(size * weight.element_size() for size in weight.shape[1:]))
    return weight.is_contiguous() and weight.element_size() < 8 and not any(step % 16 for step in steps)


def _llama4(x: Tensor, tensors: dict[str, Tensor], ids: Tensor, weights: Tensor, **config: Any) -> Any:
    """Every expert gets every token, times a weight that is 0 where it was not chosen."""
    if (ids < 0).any():
        raise Unsupported("Llama 4's experts have no id for a dropped slot")
    experts = _layer("llama4", "Llama4TextExperts", **config)
    scores = x.new_zeros(len(x), experts.num_experts).scatter(1, ids, weights.to(x.dtype))
    block = SimpleNamespace(
        hidden_dim=x.shape[1],
        router=lambda hidden: (scores, None),
        experts=lambda rows: functional_call(
            experts, {name: each.mT for name, each in tensors.items()}, rows
        ),
        shared_expert=torch.zeros_like,
    )
    return modeling("llama4").Llama4TextMoe.forward(block, x)[0]


def _as_in_gpt_oss(first: Tensor, second: Tensor, biases: list[Tensor | None]) -> dict[str, Tensor]:
    """Matrices are [in, out], gate and up alternate, and both layers have a bias."""

    def interleaved(halves: Tensor) -> Tensor:
        return torch.stack(halves.chunk(2, 1), 2).flatten(1, 2)

    first_bias, second_bias = (
        weight.new_zeros(weight.shape[:2]) if bias is None else bias
        for weight, bias in zip((first, second), biases, strict=True)
    )
    return {
        "gate_up_proj": interleaved(first).mT,
        "gate_up_proj_bias": interleaved(first_bias),
        "down_proj": second.mT,
        "down_proj_bias": second_bias,
    }


@backend.kernel("fused_moe", composed=True)
def fused_moe(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    limit: float | None,
    alpha: float,
    offset: float,
    weights_on_input: bool,
) -> Any:
    experts, hidden, inter = down_weight.shape
    grouped = _fits_grouped_mm(gate_up_weight) and _fits_grouped_mm(down_weight)
    config = {
        **dict.fromkeys(("num_experts", "num_local_experts"), experts),
        **dict.fromkeys(("intermediate_size", "moe_intermediate_size"), inter),
        "hidden_size": hidden,
        "hidden_act": ACTIVATIONS[activation],
        "swiglu_limit": limit or math.inf,
        "swiglu_alpha": alpha,
        "_experts_implementation": "grouped_mm" if grouped else "eager",
    }
    tensors = {"gate_up_proj": gate_up_weight, "down_proj": down_weight}
    plain = gate_up_bias is None and down_bias is None and alpha == 1 and offset == 0
    if plain and limit is None and weights_on_input:
        return _llama4(x, tensors, ids, weights, **config)
    if plain and not weights_on_input:
        model = ("qwen3_moe", "Qwen3MoeExperts") if limit is None else ("deepseek_v4", "DeepseekV4Experts")
    elif offset == 1 and not weights_on_input:
        model = "gpt_oss", "GptOssExperts"
        tensors = _as_in_gpt_oss(gate_up_weight, down_weight, [gate_up_bias, down_bias])
    else:
        raise Unsupported("none of the experts of Qwen3, DeepSeek-V4, gpt-oss and Llama 4 has these options")
    layer = _layer(model[0], model[1], **config)
    called(f"transformers {model[1]}, {config['_experts_implementation']}", composed=True)
    # As under expert parallelism: another rank's slot has the id after the last expert, and a weight of 0.
    dropped = ids < 0
    layer._is_expert_parallel = bool(dropped.any())
    with conversion():
        routes = ids.masked_fill(dropped, experts), weights.masked_fill(dropped, 0)
    return functional_call(layer, tensors, (x, *routes))
