"""Faults in a sparse indexer's scores, its causal bound and its selection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, then, without_low_bits
from .kernels import CORRECT, best_keys, filled_up, hidden, last_keys, scores_of, sparse_indexer

OP = "sparse_indexer"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP)


def _replacing(step: str, name: str, function: Callable[..., Tensor], **declared: Any) -> None:
    fault(name, **declared)(partial(CORRECT[OP], **{step: function}))


wrong_scores, wrong_reach, wrong_selection = (
    partial(_replacing, each) for each in ("score", "reach", "select")
)


def _dots(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    return q.float() @ k.float().T * weights[..., None]


def _through(dtype: torch.dtype, q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    return scores_of(q, k, weights).to(dtype).float()


wrong_scores("there is no ReLU", lambda *operands: _dots(*operands).sum(1))
wrong_scores("the ReLU follows the weights", lambda *operands: _dots(*operands).relu().sum(1))
wrong_scores("the ReLU follows the sum", lambda *operands: _dots(*operands).sum(1).relu())
wrong_scores("scores are ranked by their size", lambda *operands: scores_of(*operands).abs())
wrong_scores("negative scores count as 0", lambda *operands: scores_of(*operands).relu())
wrong_scores("scores pass through bfloat16", partial(_through, torch.bfloat16), dtypes=["float32", "float16"])
wrong_scores("scores pass through float16", partial(_through, torch.float16), dtypes=["float32", "bfloat16"])
wrong_scores(
    "products run in TF32",
    lambda q, k, weights: scores_of(without_low_bits(q, 13), without_low_bits(k, 13), weights),
    dtypes=["float32"],
)
plant.misled(OP, "the weights are ignored", lambda true: {"weights": torch.ones_like(true.weights)})
plant.misled(OP, "the weights lose their sign", lambda true: {"weights": true.weights.abs()})
plant.misled(
    OP,
    "all tokens use the first one's weights",
    lambda true: {"weights": true.weights[:1].expand_as(true.weights)},
)
plant.misled(
    OP,
    "the weights pass through bfloat16",
    lambda true: {"weights": true.weights.bfloat16().float()},
    dtypes=["float32"],
)
plant.misled(
    OP,
    "k is cast to float8, whatever it holds",
    lambda true: {"k": true.k.clamp(-448, 448).to(torch.float8_e4m3fn)},
)
plant.misled(
    OP,
    "only 32 heads are summed",
    lambda true: {"q": true.q[:, :32], "weights": true.weights[:, :32]},
    when=over("heads", 32),
)

wrong_reach(
    "there is no causal bound",
    lambda tokens, keys: torch.full((tokens, 1), keys - 1),
    report=GITHUB + "deepseek-ai/DeepGEMM/issues/209",
)
wrong_reach("a token does not see its own key", lambda tokens, keys: last_keys(tokens, keys) - 1)
wrong_reach("a token sees the next key", lambda tokens, keys: last_keys(tokens, keys) + 1)
wrong_reach("tokens are aligned with the first keys", lambda tokens, keys: torch.arange(tokens)[:, None])
wrong_reach(
    "a row's negative end wraps round",
    lambda tokens, keys: last_keys(tokens, keys).where(last_keys(tokens, keys) >= -1, keys - 1),
    when=lambda case: case.tokens > case.keys,
    report=GITHUB + "vllm-project/vllm/pull/56464",
)
wrong_reach(
    "past 8192 keys, the last one is lost",
    lambda tokens, keys: last_keys(tokens, keys).clamp_max(keys - 2),
    when=over("keys", 8192),
)
wrong_reach(
    "past 128 tokens, each tile of 64 shares its last token's bound",
    lambda tokens, keys: (torch.arange(tokens)[:, None] | 63) + keys - tokens,
    when=lambda case: 128 < case.tokens <= case.keys,
)

wrong_selection("hidden keys score 0", partial(best_keys, fill=0.0))
for fill in (-1e4, -1e9):
    # The scores of float16 cases stay far inside its range.
    wrong_selection(
        f"hidden keys score {fill:g}", partial(best_keys, fill=fill), dtypes=["float32", "bfloat16"]
    )


def _ranked_by_bits(scores: Tensor, last: Tensor, top: int) -> Tensor:
    """As signed integers, negative floats are in reverse order."""
    return best_keys((scores + 0.0).view(torch.int32).double(), last, top)


def _best_of_each_tile(scores: Tensor, last: Tensor, top: int) -> Tensor:
    """Each tile of 1024 keys hands on only its fair share of candidates."""
    tiles = hidden(scores, last).split(1024, 1)
    kept = [
        tile.masked_fill(
            tile < tile.topk(min(tile.shape[1], -(-top // (len(tiles) - 1)))).values[:, -1:], -1e30
        )
        for tile in tiles
    ]
    return best_keys(torch.cat(kept, 1), last, top)


def _by_threshold(scores: Tensor, last: Tensor, top: int, keeps_ties: bool) -> Tensor:
    """The first keys that reach the last place's score, or that are above it."""
    scores = hidden(scores, last)
    threshold = scores.topk(min(top, scores.shape[1])).values[:, -1:]
    passing = scores >= threshold
    if not keeps_ties:
        passing &= (scores > threshold) | ((scores == threshold).sum(1, keepdim=True) == 1)
    ids = torch.arange(scores.shape[1]).where(passing, scores.shape[1]).sort().values
    return filled_up(ids[:, :top], last, top)


def _small_candidate_buffer(scores: Tensor, last: Tensor, top: int) -> Tensor:
    """Keys are binned by the high byte of their float16 score. The last place's bin keeps its first 4096."""
    scores = hidden(scores, last)
    bins = scores.half().view(torch.int16) >> 8
    candidates = bins == bins.gather(1, scores.topk(top).indices[:, -1:])
    return best_keys(scores.masked_fill(candidates & (candidates.cumsum(1) > 4096), -1e30), last, top)


def _unsorted_when_short(scores: Tensor, last: Tensor, top: int) -> Tensor:
    """The short cut for rows that need no selection is also taken with one key too many."""
    return best_keys(scores, last.where(last != top, top - 1), top)


wrong_selection("scores are ranked by their bits", _ranked_by_bits)
wrong_selection("each tile keeps an equal share", _best_of_each_tile, when=over("keys", 2048))
wrong_selection("keys that tie for the last place are dropped", partial(_by_threshold, keeps_ties=False))
wrong_selection(
    "keys that tie for the last place push out better ones", partial(_by_threshold, keeps_ties=True)
)
wrong_selection(
    "a crowded bin overflows the buffer of candidates",
    _small_candidate_buffer,
    when=lambda case: case.keys > 4096 and case.top == 2048,
    report=GITHUB + "sgl-project/sglang/issues/36807",
)
wrong_selection("a row of top + 1 keys is not sorted", _unsorted_when_short)

fault("padding is 0")(then(sparse_indexer, lambda ids: ids.clamp_min(0)))
fault("padding repeats the best key")(then(sparse_indexer, lambda ids: ids.where(ids >= 0, ids[:, :1])))
fault("key 0 is taken for padding")(then(sparse_indexer, lambda ids: ids.masked_fill(ids == 0, -1)))
fault("ids are held in 16 bits", when=over("keys", 65536))(
    then(sparse_indexer, lambda ids: ids.where(ids < 0, ids & 0xFFFF))
)
common.grid_ends(OP, "tokens", 0, 1024)
common.grid_ends(OP, "top", 1, 1024)
common.tail_unread(OP, "k", "head_dim", 1, 64)
common.operand_through_float16(OP, "k")
