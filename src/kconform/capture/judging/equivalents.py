"""ATen ops that the CPU cannot run in float64, in ops that it can."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.backend import Unsupported
from kconform.capture.call import Call
from kconform.capture.schema import Named, Schema
from kconform.noise import in_float32, steps


def equivalent(schema: Schema) -> Callable[[Schema, Named, Call], Any] | None:
    """It returns what the op does, as far as that is compared."""
    if schema.is_attention:
        return _attention_backward if schema.base.endswith("backward") else _attention
    return _EQUIVALENTS.get(schema.base)


def _mask(schema: Schema, named: Named, call: Call) -> Tensor | None:
    """It covers causality too, since the queries may be a sample."""
    mask: Tensor | None = named.get("attn_bias", named.get("attn_mask"))
    query: Tensor = named["query"]
    if not named.get("is_causal"):
        return mask
    queries, keys = call.tensors["query"].shape[2], named["key"].shape[2]
    if queries != keys and "flash" in schema.base and "for_cpu" not in schema.base:
        raise Unsupported("devices align its causal mask in different ways")
    is_hidden = torch.arange(keys) > torch.tensor(call.picks.get("q", range(queries)))[:, None]
    causal = query.new_zeros(is_hidden.shape).masked_fill(is_hidden, -math.inf)
    return causal if mask is None else mask + causal


def _attention(schema: Schema, named: Named, call: Call) -> Any:
    query, key, value = named["query"], named["key"], named["value"]
    group = call.tensors["query"].shape[1] // call.tensors["key"].shape[1]
    if group > 1 and "h" in call.picks:
        heads = torch.tensor(call.picks["h"]) // group
        key, value = key[:, heads], value[:, heads]
    mask = _mask(schema, named, call)
    mixed, log_total = steps.attention(query, key, value, attn_mask=mask, scale=named.get("scale"))
    return mixed, log_total.squeeze(-1)


def _attention_backward(schema: Schema, named: Named, call: Call) -> Any:
    query = named["query"]
    upstream = named[schema.names[0]]
    # Some kernels pad it, or give it a last axis of 1.
    log_total = named["logsumexp"].flatten(2)[..., : query.shape[2]]
    operands = (upstream, query, named["key"], named["value"], named["out"], log_total, 0.0, False)
    return steps.attention_backward(*operands, attn_mask=_mask(schema, named, call), scale=named.get("scale"))


def _grouped_product(schema: Schema, named: Named, call: Call) -> Tensor:
    left, right = named["self"], named["mat2"]
    if named.get("bias") is not None or (left.dim(), right.dim()) == (3, 2):
        raise Unsupported("this form of a grouped product has no reference")
    if left.dim() == 3:
        return left @ right  # type: ignore[no-any-return]
    ends = named["offs"].tolist()
    spans = list(map(slice, [0, *ends], ends))
    if right.dim() == 2:
        return torch.stack([left[:, span] @ right[span] for span in spans])
    unused = left.new_zeros(len(left) - ends[-1], right.shape[-1])
    return torch.cat([*(left[span] @ each for span, each in zip(spans, right, strict=True)), unused])


def _batch_norm(schema: Schema, named: Named, call: Call) -> Any:
    return torch.ops.aten.native_batch_norm(*(named[name] for name in schema.names))


def _rms_norm(schema: Schema, named: Named, call: Call) -> Any:
    eps = named["eps"]
    if eps is None:
        raise Unsupported("its default eps differs between devices")
    x, axes = named["input"], tuple(range(-len(named["normalized_shape"]), 0))
    with in_float32():
        inverse = (x.square().mean(axes, keepdim=True) + eps).rsqrt()
    y = x * inverse if named["weight"] is None else x * inverse * named["weight"]
    return (y,)


_EQUIVALENTS = {
    "_grouped_mm": _grouped_product,
    "cudnn_batch_norm": _batch_norm,
    "miopen_batch_norm": _batch_norm,
    "_fused_rms_norm": _rms_norm,
}
