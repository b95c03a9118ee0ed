"""The correct routers and grouped products that faults are planted in."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.ragged import buckets, in_row_order, padded_rows
from .._shared.types import Kernel, Pair
from ..feed_forward.kernels import linear, tiled_linear
from ..softmax.kernels import probabilities, softmax


def moe_topk(logits: Tensor, k: int, renormalize: bool = False, ops: Arithmetic = EXACT) -> Pair:
    return best_of(softmax(logits.float(), ops=ops), k, renormalize, ops)


def best_of(scores: Tensor, k: int, renormalize: bool, ops: Arithmetic = EXACT) -> Pair:
    weights, ids = scores.float().topk(k)
    return weights * ops.reciprocal(ops.sum(weights)) if renormalize else weights, ids.int()


def routing_weights(logits: Tensor, ids: Tensor, renormalize: bool) -> Tensor:
    wide = logits.float()
    return probabilities(wide.gather(1, ids)) if renormalize else probabilities(wide).gather(1, ids)


def topk_on_logits(logits: Tensor, k: int, renormalize: bool = False) -> Pair:
    ids = logits.float().argsort(dim=1, stable=True)[:, -k:]
    return routing_weights(logits, ids, renormalize), ids.int()


def grouped_linear(
    x: Tensor, weight: Tensor, group_sizes: Tensor, project: Callable[[Tensor, Tensor], Tensor] = linear
) -> Tensor:
    return torch.cat(list(map(project, x.tensor_split(group_sizes.cumsum(0)[:-1].tolist()), weight.unbind())))


def bucketed(
    project: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor, group_sizes: Tensor
) -> Tensor:
    """`grouped_linear`, with groups of like sizes in one padded batch."""
    sizes = group_sizes.long()
    starts = sizes.cumsum(0) - sizes
    results, places = [], []
    for experts in buckets(sizes):
        rows, real = padded_rows(starts[experts], sizes[experts])
        results.append(project(x[rows], weight[experts])[real])
        places.append(rows[real])
    return in_row_order(results, places)


tiled_grouped_linear = partial(bucketed, tiled_linear)
CORRECT: dict[str, Kernel] = {"grouped_linear": grouped_linear, "moe_topk": moe_topk}
OPERANDS = {"grouped_linear": "x weight group_sizes", "moe_topk": "logits"}
FORWARD_ONLY: tuple[str, ...] = ("moe_topk",)
