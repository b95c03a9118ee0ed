"""The correct sparse indexer that faults are planted in, in three steps that a fault can replace."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.types import Kernel


def scores_of(q: Tensor, k: Tensor, weights: Tensor, ops: Arithmetic = EXACT) -> Tensor:
    dots = ops.matmul(q.float().flatten(0, 1), k.float().T).view(*weights.shape, len(k))
    return ops.sum(dots.relu() * weights[..., None], 1)[:, 0]


def last_keys(tokens: int, keys: int) -> Tensor:
    """[tokens, 1]: the last key that each token sees."""
    return torch.arange(keys - tokens, keys)[:, None]


def hidden(scores: Tensor, last: Tensor, fill: float = -torch.inf) -> Tensor:
    return scores.masked_fill(torch.arange(scores.shape[1]) > last, fill)


def filled_up(ids: Tensor, last: Tensor, top: int) -> Tensor:
    return F.pad(ids.masked_fill(ids > last, -1), (0, top - ids.shape[1]), value=-1).int()


def best_keys(scores: Tensor, last: Tensor, top: int, fill: float = -torch.inf) -> Tensor:
    return filled_up(hidden(scores, last, fill).topk(min(top, scores.shape[1])).indices, last, top)


def sparse_indexer(
    q: Tensor,
    k: Tensor,
    weights: Tensor,
    top: int,
    score: Callable[[Tensor, Tensor, Tensor], Tensor] = scores_of,
    reach: Callable[[int, int], Tensor] = last_keys,
    select: Callable[[Tensor, Tensor, int], Tensor] = best_keys,
) -> Tensor:
    return select(score(q, k, weights), reach(len(q), len(k)), top)


CORRECT: dict[str, Kernel] = {"sparse_indexer": sparse_indexer}
OPERANDS = {"sparse_indexer": "q weights k"}
FORWARD_ONLY: tuple[str, ...] = ("sparse_indexer",)
