"""Attention, norms, activations and products."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._shared.array_library import visible_keys
from .base import FLOATS, backend, element_type, run


@backend.kernel("attention", dtypes=FLOATS, backward=False, calls="openvino ScaledDotProductAttention")
def attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, mask: Tensor | None, v_dim: int | None = None
) -> Tensor:
    # Its own causal mask aligns the first query with the first key, and replaces any other.
    own = causal and mask is None and q.shape[2] == k.shape[2]
    visible = visible_keys(q.shape[2], k.shape[2], causal and not own, None)
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    factor = torch.tensor(scale, dtype=q.dtype)
    return run(
        lambda ops, *nodes: ops.scaled_dot_product_attention(*nodes, causal=own),
        *(q, k, v, visible if mask is None else mask & visible, factor),
    )


@backend.kernel("layer_norm", dtypes=FLOATS, backward=False, calls="openvino MVN", composed=True)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    def build(ops: Any, x: Any, weight: Any, bias: Any) -> Any:
        return ops.add(ops.multiply(ops.mvn(x, [-1], True, eps, "inside_sqrt"), weight), bias)

    return run(build, x, weight, bias)


@backend.kernel("softmax", dtypes=FLOATS, backward=False, calls="openvino Softmax")
def softmax(x: Tensor) -> Tensor:
    return run(lambda ops, x: ops.softmax(x, -1), x)


@backend.kernel("activation", dtypes=FLOATS, backward=False, calls="openvino Gelu, Swish and Relu")
def activation(x: Tensor, kind: str) -> Tensor:
    def build(ops: Any, node: Any) -> Any:
        if kind == "silu":
            return ops.swish(node, ops.constant(1, element_type(x.dtype)))
        return ops.relu(node) if kind == "relu" else ops.gelu(node, "erf" if kind == "gelu" else "tanh")

    return run(build, x)


@backend.kernel("linear", dtypes=FLOATS, backward=False, calls="openvino MatMul")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    def build(ops: Any, x: Any, weight: Any, bias: Any) -> Any:
        y = ops.matmul(x, weight, False, True)
        return y if bias is None else ops.add(y, bias)

    return run(build, x, weight, bias)
