"""Routers and experts. They pass a choice as the logs of its scores, with a column for every expert."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, conversion

from .._shared.onnx_operator import MICROSOFT, like, run
from ..onnxruntime.base import DTYPES
from .base import backend

NOT_CHOSEN = -1e4


@backend.kernel("moe_route", dtypes=("float16", "bfloat16", "float32"), backward=False)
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
    if score != "sigmoid":
        raise Unsupported("MoEGroupRouter has sigmoid scores only")
    # The result takes the logits' dtype, so a float32 router is given float32 logits.
    wide = logits.float()
    logs = like(wide)
    run(
        "MoEGroupRouter",
        [wide, wide.new_zeros(wide.shape[1]) if bias is None else bias],
        [logs],
        MICROSOFT,
        top_k=k,
        n_group=groups or 1,
        topk_group=top_groups or 1,
        group_topk=1 if bias is None else 2,
        router_sentinel=NOT_CHOSEN,
    )
    with conversion():
        chosen, ids = logs.topk(k)
        if ((logs != NOT_CHOSEN).sum(1) > k).any():
            raise RuntimeError(f"MoEGroupRouter chose more than {k} experts")
        # The MoE operator that follows reads them through a softmax.
        return (chosen.softmax(-1) if renormalize else chosen.exp()) * factor, ids


def _interleaved(halves: Tensor) -> Tensor:
    return torch.stack(halves.chunk(2, 1), 2).flatten(1, 2)


@backend.kernel("fused_moe", dtypes=DTYPES, backward=False)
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
) -> Tensor:
    if activation != "silu":
        raise Unsupported("on the CPU, MoE's only gated activation is silu")
    with conversion():
        if (ids < 0).any() or (weights <= 0).any() or ((weights.sum(1) - 1).abs() > 1e-6).any():
            raise Unsupported(
                "MoE takes a softmax itself: a token's k weights must be positive and add up to 1"
            )
        logs = x.new_full((len(x), len(down_weight)), NOT_CHOSEN).scatter(1, ids, weights.log().to(x.dtype))
    first_bias = None if gate_up_bias is None else _interleaved(gate_up_bias)
    y = like(x)
    clamp: dict[str, Any] = {} if limit is None else {"swiglu_limit": float(limit)}
    run(
        "MoE",
        [x, logs, _interleaved(gate_up_weight), first_bias, down_weight, down_bias],
        [y],
        MICROSOFT,
        k=ids.shape[1],
        normalize_routing_weights=1,
        activation_type="swiglu",
        swiglu_fusion=1,
        activation_alpha=float(alpha),
        activation_beta=float(offset),
        **clamp,
    )
    return y
