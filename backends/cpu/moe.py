"""Routers, permutations and fused experts."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called

from . import layers
from .base import backend, refuse_graphs


@backend.kernel("moe_route", calls="torch.sigmoid, softmax and topk", composed=True)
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
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    scores = wide.sigmoid() if score == "sigmoid" else wide.softmax(-1)
    merits = scores if bias is None else scores + bias
    if groups and top_groups:
        merits = merits.unflatten(1, (groups, -1))
        best = merits.topk(1 if bias is None else 2).values.sum(-1).topk(top_groups).indices
        excluded = torch.ones_like(merits[..., 0]).scatter(1, best, 0).bool()
        merits = merits.masked_fill(excluded[..., None], -math.inf).flatten(1)
    ids = merits.topk(k).indices
    weights = scores.gather(1, ids)
    if renormalize:
        weights = weights / weights.sum(-1, keepdim=True)
    return (weights * factor).float(), ids


def _sorted_by_expert(ids: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    """The slots in that order, with the dropped ones last, and each expert's count."""
    keys = ids.masked_fill(ids < 0, experts).flatten()
    # Not bincount, which waits for the device to learn its result's length.
    counts = keys.new_zeros(experts + 1, dtype=torch.int64)
    counts.index_add_(0, keys, counts.new_ones(len(keys)))
    return keys.argsort(stable=True), counts[:experts]


@backend.kernel("moe_permute", calls="torch.argsort and index_select", composed=True)
def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    order, counts = _sorted_by_expert(ids, experts)
    index = order.argsort().view(ids.shape).masked_fill(ids < 0, -1)
    return x.index_select(0, order // ids.shape[1]), index, counts


@backend.kernel("moe_unpermute", calls="torch.mul and sum", composed=True)
def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    dropped = index < 0
    slots = rows[index.clamp_min(0)].masked_fill(dropped[..., None], 0)
    return (slots * weights.masked_fill(dropped, 0)[..., None]).sum(1).to(rows.dtype)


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
) -> Tensor:
    refuse_graphs(x)
    order, counts = _sorted_by_expert(ids, len(down_weight))
    sizes = {expert: size for expert, size in enumerate(counts.tolist()) if size} or {0: 0}

    def project(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        matrices, biases = weight.unbind(), [None] * len(weight) if bias is None else bias.unbind()
        groups = zip(sizes, rows.split(list(sizes.values())), strict=True)
        return torch.cat([F.linear(group, matrices[expert], biases[expert]) for expert, group in groups])

    slots = order[: sum(sizes.values())]
    tokens, shares = slots // ids.shape[1], weights.flatten()[slots, None]
    rows = (x[tokens] * shares).to(x.dtype) if weights_on_input else x[tokens]
    gate, up = project(rows, gate_up_weight, gate_up_bias).chunk(2, -1)
    if limit is not None:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    inner = layers.activation(gate, activation, False) if alpha == 1 else gate * (alpha * gate).sigmoid()
    inner = inner * (up + offset if offset else up)
    called("torch.nn.functional.linear", composed=True)
    results = project(inner, down_weight, down_bias)
    results = results.to(torch.promote_types(x.dtype, torch.float32))
    terms = results if weights_on_input else results * shares
    return terms.new_zeros(x.shape).index_add(0, tokens, terms).to(x.dtype)
