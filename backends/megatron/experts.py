"""Megatron's router and its permutations. They hold a choice as a map with a column for every expert."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported

MAX_MAP_ELEMENTS = 1 << 25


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
    from megatron.core.transformer.moe.moe_utils import topk_routing_with_score_function

    if score == "softmax" and bias is not None:
        raise Unsupported("Megatron takes a bias with sigmoid scores only")
    if score == "sigmoid" and renormalize != (k > 1):
        raise Unsupported("Megatron renormalises sigmoid scores exactly when k > 1")
    if top_groups and groups != top_groups and k // top_groups != (1 if bias is None else 2):
        raise Unsupported("in Megatron, a group counts by its best k // top_groups experts")
    limited = groups != top_groups
    # Weights take the logits' dtype, so a float32 router is given float32 logits.
    weights, chosen = topk_routing_with_score_function(
        logits.float(),
        k,
        use_pre_softmax=not renormalize,
        num_groups=groups if limited else None,
        group_topk=top_groups if limited else None,
        scaling_factor=factor,
        score_function=score,
        expert_bias=bias,
    )
    ids = chosen.nonzero()[:, 1].view(len(logits), k)
    return weights.gather(1, ids), ids


def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    from megatron.core.transformer.moe.moe_utils import permute

    # Each slot's number rides along in the place of its weight, and so tells which row it got.
    tokens, places = (ids >= 0).nonzero().unbind(1)
    slots = ids.new_full((len(x), experts), -1)
    slots[tokens, ids[tokens, places]] = tokens * ids.shape[1] + places
    routing_map = slots >= 0
    if routing_map.sum() < len(tokens):
        raise Unsupported("a routing map cannot send a token to one expert twice")
    rows, slot_of_row, _ = permute(x, routing_map, slots)
    index = ids.new_full((ids.numel(),), -1)
    index[slot_of_row] = torch.arange(len(rows), device=x.device)
    return F.pad(rows, (0, 0, 0, ids.numel() - len(rows))), index.view(ids.shape), routing_map.sum(0)


def moe_unpermute(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    from megatron.core.transformer.moe.moe_utils import unpermute

    slots = index.flatten().argsort()[int((index < 0).sum()) :]
    tokens = slots // index.shape[1]
    # Megatron keeps an expert's rows in the order of their tokens, so each rising run is an expert.
    experts = (tokens.diff(prepend=tokens[:1]) <= 0).cumsum(0)
    shape = (len(index), int(experts[-1]) + 1 if len(experts) else 0)
    if shape[0] * shape[1] > MAX_MAP_ELEMENTS:
        raise Unsupported(f"rows in this order need a routing map of over {MAX_MAP_ELEMENTS} elements")
    probs = weights.new_zeros(shape).index_put((tokens, experts), weights.flatten()[slots])
    routing_map = torch.zeros_like(probs, dtype=torch.bool)
    routing_map[tokens, experts] = True
    y: Tensor = unpermute(rows[: len(slots)], tokens, (len(index), rows.shape[1]), probs, routing_map)
    return y
