"""Norms, activations, the loss and rotary embeddings."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported

from .base import DTYPES, backend, call, in_one_block


def _gain(weight_offset: float) -> dict[str, Any]:
    """Only the mode "gemma" adds the offset in float32."""
    return {"offset": weight_offset, "casting_mode": "gemma"} if weight_offset else {}


@backend.kernel("rms_norm", dtypes=DTYPES, overwrites=["grad"])
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Any:
    return call("liger_rms_norm", in_one_block(x), weight, eps, **_gain(weight_offset))


@backend.kernel("add_rms_norm", dtypes=DTYPES, overwrites=["grad"])
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Any:
    return call("liger_fused_add_rms_norm", in_one_block(x), residual, weight, eps, **_gain(weight_offset))


@backend.kernel("layer_norm", dtypes=DTYPES)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return call("liger_layer_norm", in_one_block(x), weight, bias, eps)


@backend.kernel("softmax", dtypes=DTYPES)
def softmax(x: Tensor) -> Any:
    return call("liger_softmax", x)


@backend.kernel("activation", dtypes=DTYPES, overwrites=["x"])
def activation(x: Tensor, kind: str, gated: bool, squared: bool) -> Any:
    if squared and not gated:
        return call("liger_relu_squared", in_one_block(x))
    function = {"silu": "liger_swiglu", "gelu_tanh": "liger_geglu"}.get(kind)
    if function is None or not gated:
        raise Unsupported("Liger has gated silu, gated gelu_tanh and plain squared relu only")
    activated, linear = x.chunk(2, dim=-1)
    return call(function, in_one_block(activated), linear)


@backend.kernel("cross_entropy", dtypes=DTYPES, overwrites=["logits"])
def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Any:
    return call(
        "liger_cross_entropy",
        logits,
        target,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        reduction="none",
        loss_dtype=torch.float32,
    )


@backend.kernel("rope", dtypes=DTYPES, overwrites=["x", "grad"])
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    batch, seq, _, head_dim = x.shape
    # The kernel turns queries and keys together, and in place: the keys need memory of their own.
    q, spare_keys = x.transpose(1, 2), x.new_zeros(batch, 1, seq, head_dim)
    turned, _ = call("liger_rope", q, spare_keys, cos, sin, rotary_dim=2 * cos.shape[-1], rows=batch * seq)
    return turned.transpose(1, 2)


@backend.kernel("ffn", dtypes=DTYPES, calls="liger_kernel.ops.mlp.LigerMLPFunction")
def ffn(
    x: Tensor, up_weight: Tensor, down_weight: Tensor, activation: str, gate_weight: Tensor | None
) -> Any:
    if not x.is_cuda:
        raise Unsupported("Liger's fused MLP takes CUDA tensors only")
    if activation != "silu" or gate_weight is None:
        raise Unsupported("Liger's fused MLP is gated silu only")
    from liger_kernel.ops.mlp import LigerMLPFunction

    operands = (x, up_weight, gate_weight, down_weight)  # Liger's "gate" is the activated projection.
    steps = [step for each in operands for step in (*each.stride()[:-1], each.shape[-1])]
    if any(step * x.element_size() % 16 for step in steps):
        raise Unsupported("Liger's fused MLP needs widths and strides in multiples of 16 bytes")
    return LigerMLPFunction.apply(*operands)
