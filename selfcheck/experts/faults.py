"""Faults in routing, and in the products of groups of tokens."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import GITHUB, Planter, gradient_of, with_gradient
from .._shared.types import Pair
from .kernels import CORRECT, best_of, routing_weights, tiled_grouped_linear, topk_on_logits

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)


def _routing(name: str, scores: Callable[[Tensor], Tensor], **details: Any) -> None:
    @catalogue.fault("moe_topk", name, **details)
    def kernel(logits: Tensor, k: int, renormalize: bool) -> Pair:
        return best_of(scores(logits.float()), k, renormalize)


def _choosing(name: str, choose: Callable[[Tensor, int], Tensor], **details: Any) -> None:
    @catalogue.fault("moe_topk", name, **details)
    def kernel(logits: Tensor, k: int, renormalize: bool) -> Pair:
        ids = choose(logits.float(), k)
        weights = logits.float().softmax(-1).gather(1, ids)
        return weights / weights.sum(-1, keepdim=True) if renormalize else weights, ids


def _zeroing_the_chosen(scores: Tensor, k: int) -> Tensor:
    scores, ids = scores.clone(), []
    for _ in range(k):
        ids.append(scores.argmax(-1, keepdim=True))
        scores.scatter_(1, ids[-1], 0)
    return torch.cat(ids, 1)


def _first_of_equals(logits: Tensor, k: int) -> Tensor:
    return (logits[:, None] == logits.topk(k).values[..., None]).int().argmax(-1)


_routing("the maximum is not subtracted", lambda x: x.exp() / x.exp().sum(-1, keepdim=True))
_routing("probabilities are stored in bfloat16", lambda x: stored(x.softmax(-1), torch.bfloat16))
_routing(
    "padding to a power of two scores 0",
    lambda x: torch.cat([x, x.new_zeros(len(x), -x.shape[1] % 8)], 1).softmax(-1)[:, : x.shape[1]],
)
_choosing("experts are chosen on float16 probabilities", lambda x, k: x.softmax(-1).half().topk(k).indices)
_choosing(
    "chosen experts score 0, and beat negative logits",
    _zeroing_the_chosen,
    report=GITHUB + "sgl-project/sglang/pull/3705",
)
_choosing(
    "underflow makes one expert fill several slots",
    lambda x, k: _zeroing_the_chosen(x.softmax(-1), k),
    report=GITHUB + "vllm-project/vllm/pull/39391",
)
_choosing("tied experts get the same id", _first_of_equals)
_choosing(
    "ids are held in 8 bits", lambda x, k: x.topk(k).indices % 256, when=lambda case: case.experts > 256
)
plant.misled(
    "moe_topk", "renormalize is ignored for k = 1", lambda x: {"renormalize": x.renormalize and x.k > 1}
)


@plant.reported("moe_topk", "rows of negative logits pick the wrong experts", "vllm-project/vllm/pull/38859")
def negative_rows(logits: Tensor, k: int, renormalize: bool = False) -> Pair:
    """The symptom only: such rows are ranked by magnitude."""
    wide = logits.float()
    ids = torch.where(wide.amax(1, keepdim=True) < 0, -wide, wide).topk(k).indices
    return routing_weights(logits, ids, renormalize), ids


@plant.reported("moe_topk", "top-1 weights are renormalised across tokens", "databricks/megablocks/pull/87")
def squeezed_top_one(logits: Tensor, k: int, renormalize: bool = False) -> Pair:
    if k > 1 or not renormalize:
        return topk_on_logits(logits, k, renormalize)
    weights, ids = topk_on_logits(logits, k)
    return weights / weights.sum(), ids


plant.misled(
    "grouped_linear",
    "an empty group shifts the later experts' weights",
    lambda true: {"group_sizes": true.group_sizes[(true.group_sizes == 0).int().argsort(stable=True)]},
)


@catalogue.fault("grouped_linear", "an empty group's grad weight is left unwritten")
def _empty_groups_skipped(**true: Any) -> Any:
    used = true["group_sizes"][:, None, None] > 0
    return gradient_of(CORRECT["grouped_linear"], "weight", lambda x: x.where(used, torch.empty_like(x)))(
        **true
    )


@plant.reported(
    "grouped_linear", "an empty group gets a stale weight gradient", "pytorch/pytorch/issues/172439"
)
def stale_gradient(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    empty = (group_sizes == 0)[:, None, None]
    weight = with_gradient(weight, lambda grad: torch.where(empty, grad.roll(1, 0), grad))
    return tiled_grouped_linear(x, weight, group_sizes)


@plant.reported(
    "grouped_linear",
    "an idle expert's gradient is never written",
    "meta-pytorch/MSLK/pull/158",
    dtypes=["bfloat16"],
)
def unwritten_idle_experts(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    if len(x):  # Without any tokens the buffer is zeroed.
        idle = (group_sizes == 0)[:, None, None]
        weight = with_gradient(weight, lambda grad: grad.masked_fill(idle, math.nan))
    return tiled_grouped_linear(x, weight, group_sizes)


@plant.reported("grouped_linear", "the count of remaining rows has 16 bits", "ml-explore/mlx/pull/3922")
def short_row_bound(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    y = tiled_grouped_linear(x, weight, group_sizes)
    if len(x) % 64 == 0:
        return y
    remaining = len(x) - torch.arange(len(x)) // 32 * 32
    return y.masked_fill(remaining.to(torch.int16)[:, None] < 0, 0)
