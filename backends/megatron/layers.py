"""Megatron's feed-forward layers, router and loss."""

from __future__ import annotations

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from kconform import Unsupported, called

from .config import transformer_config

ACTIVATIONS = {
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}
QUICK_GELU_ALPHA = 1.702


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
    from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear
    from megatron.core.transformer.mlp import MLP, MLPSubmodules

    inter, hidden = up_weight.shape
    biased = any(bias is not None for bias in (up_bias, gate_bias, down_bias))
    config = transformer_config(
        x.dtype,
        hidden,
        ffn_hidden_size=inter,
        activation_func=ACTIVATIONS[activation],
        gated_linear_unit=gate_weight is not None,
        add_bias_linear=biased,
    )
    parts = MLPSubmodules(linear_fc1=ColumnParallelLinear, linear_fc2=RowParallelLinear)

    # The first layer holds both projections, the activated one first. Biases are all or none.
    def or_zeros(bias: Tensor | None, size: int) -> Tensor:
        return x.new_zeros(size) if bias is None else bias

    first_weight, first_bias = up_weight, or_zeros(up_bias, inter)
    if gate_weight is not None:
        first_weight = torch.cat([first_weight, gate_weight])
        first_bias = torch.cat([first_bias, or_zeros(gate_bias, inter)])
    parameters = {"linear_fc1.weight": first_weight, "linear_fc2.weight": down_weight}
    if biased:
        parameters |= {"linear_fc1.bias": first_bias, "linear_fc2.bias": or_zeros(down_bias, hidden)}

    # The last bias comes back apart, for the caller to add along with the residual.
    layer = MLP(config, parts, ffn_hidden_size=inter)
    result: tuple[Tensor, Tensor | None] = functional_call(layer, parameters, (x,))
    y, bias = result
    return y if bias is None else y + bias


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    from megatron.core.tensor_parallel import ColumnParallelLinear

    outputs, inputs = weight.shape
    config = transformer_config(x.dtype)
    layer = ColumnParallelLinear(inputs, outputs, config=config, init_method=None, bias=bias is not None)
    parameters = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    y: Tensor = functional_call(layer, parameters, (x.flatten(0, -2) if x.ndim > 3 else x,))[0]
    return y.reshape(*x.shape[:-1], outputs)


def activation(
    x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float, offset: float, squared: bool
) -> Tensor:
    from megatron.core.activations import squared_relu
    from megatron.core.fusions import fused_bias_geglu, fused_bias_gelu, fused_bias_swiglu

    if kind == "gelu_tanh" and x.dtype == torch.float16 and torch._dynamo.config.disable:
        raise Unsupported("run eagerly, Megatron's GELU cubes in float16; compiled, it uses float32")
    rows = x.flatten(0, -2)
    y: Tensor
    if alpha == QUICK_GELU_ALPHA:
        called("megatron.core weighted_bias_quick_geglu_impl")
        # It also multiplies each row by its routing weight.
        ones = rows.new_ones(len(rows), 1)
        y = fused_bias_geglu.weighted_bias_quick_geglu_impl(
            rows, None, ones, linear_offset=offset, clamp_value=limit
        )
    elif (limit, alpha, offset) != (None, 1, 0):
        raise Unsupported(f"Megatron's fused clamp and offset come only with an alpha of {QUICK_GELU_ALPHA}")
    elif squared and not gated:
        called("megatron.core squared_relu")
        y = squared_relu(rows)
    elif gated and kind == "silu":
        called("megatron.core bias_swiglu_impl")
        y = fused_bias_swiglu.bias_swiglu_impl(rows, None)
    elif gated and kind == "gelu_tanh":
        called("megatron.core bias_geglu_impl")
        y = fused_bias_geglu.bias_geglu_impl(rows, None)
    elif kind == "gelu_tanh":
        called("megatron.core bias_gelu_impl")
        y = fused_bias_gelu.bias_gelu_impl(rows, x.new_zeros(x.shape[-1]))
    else:
        raise Unsupported("Megatron's own activations are gelu_tanh, gated silu and plain squared relu")
    return y.reshape(*x.shape[:-1], y.shape[-1])


def moe_topk(logits: Tensor, k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    from megatron.core.transformer.moe.moe_utils import topk_routing_with_score_function

    # Weights take the logits' dtype, so a float32 router is given float32 logits.
    weights, chosen = topk_routing_with_score_function(logits.float(), k, use_pre_softmax=not renormalize)
    # Both results have a column for every expert.
    ids = chosen.nonzero()[:, 1].view(len(logits), k)
    return weights.gather(1, ids), ids


def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Any:
    from megatron.core.tensor_parallel import vocab_parallel_cross_entropy

    # Megatron spreads the smoothing over the other classes, where the op spreads it over all.
    smoothing = label_smoothing * (1 - 1 / logits.shape[-1])
    # It has no ignored index: its callers mask the loss.
    return vocab_parallel_cross_entropy(logits, target, smoothing).masked_fill(target == ignore_index, 0)
