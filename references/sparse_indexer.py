from __future__ import annotations

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Data, Flag, Op, Rows, Size, Stream

from . import _work
from .rounding.indexer import score_slack

op = Op(
    "sparse_indexer",
    family="serving_attention",
    shapes={
        "tokens": Rows(longest=2051),
        "keys": Size(),
        "heads": Size(longest=256, common=(32,)),
        "head_dim": Size(longest=777, common=(128,)),
        "top": Size(longest=2051),
    },
    params={
        "weight_sign": Choice(("both", "positive", "negative"), "both"),
        # Whether q and k hold only values that float8_e4m3fn has.
        "float8": Flag(),
    },
    outputs=("ids",),
    ids=("ids",),
    scratch=lambda case: case.tokens * (case.heads * case.keys + case.top),
)
_FLOAT8 = torch.float8_e4m3fn


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    # A kernel may store q·k in the case's dtype, so it must stay in float16's range.
    power = 0.4 if case.dtype == torch.float16 else 1.0
    cancels = not (case.profile.sign or case.profile.offset_exponent)

    def key(values: Tensor, stream: Stream) -> Tensor:
        largest = torch.finfo(_FLOAT8).max
        return values.clamp(-largest, largest).to(_FLOAT8).float() if case.float8 else values

    def query(values: Tensor, stream: Stream) -> Tensor:
        return key(values * (1 / (math.sqrt(case.head_dim) if cancels else case.head_dim)), stream)

    def weights(stream: Stream) -> Tensor:
        values = stream.normal((case.tokens, case.heads))
        if case.weight_sign == "both":
            return values * (1 / math.sqrt(case.heads))
        return values.abs().mul((1 if case.weight_sign == "positive" else -1) / case.heads)

    return {
        "q": Data((case.tokens, case.heads, case.head_dim), power, edit=query),
        "k": Data((case.keys, case.head_dim), power, edit=key),
        "weights": Built((case.tokens, case.heads), weights, dtype=torch.float32),
        "top": case.top,
    }


def _scores(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    """[tokens, keys], with -inf for the keys that a token cannot see."""
    scores = (weights[:, None] @ (q @ k.T).relu())[:, 0]
    visible = torch.arange(len(k)) <= torch.arange(len(q))[:, None] + len(k) - len(q)
    return scores.where(visible, -math.inf)


@op.reference
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    best, ids = _scores(q, k, weights).topk(min(top, len(k)))
    return F.pad(ids.where(best > -math.inf, -1), (0, top - ids.shape[1]), value=-1)


@op.judge(instead_of=["ids"])
def are_the_best(
    outputs: Mapping[str, Tensor], q: Tensor, k: Tensor, weights: Tensor, top: int
) -> str | None:
    ids = outputs["ids"].long()
    return _malformed(ids, len(k)) or _outscored(ids, _scores(q, k, weights), score_slack(q, k, weights))


def _malformed(ids: Tensor, keys: int) -> str | None:
    """Each row must hold distinct keys that its token sees, as many as there are or as fit."""
    tokens, top = ids.shape
    seen = (torch.arange(tokens) + keys - tokens + 1).clamp_min(0)
    if (wrong := (ids < -1) | (ids >= keys)).any():
        row, rows = _first(wrong.any(1))
        return f"{rows} holds {ids[row][wrong[row]][0]}, which is neither -1 nor one of the {keys} keys"
    if (wrong := ids >= seen[:, None]).any():
        row, rows = _first(wrong.any(1))
        return f"{rows} holds the future key {ids[row][wrong[row]][0]}: its token sees only {seen[row]} keys"
    ordered = ids.sort().values
    if (wrong := (ordered.diff() == 0) & (ordered[:, 1:] != -1)).any():
        row, rows = _first(wrong.any(1))
        return f"{rows} holds key {ordered[row, 1:][wrong[row]][0]} more than once"
    padding, due = (ids == -1).sum(1), (top - seen).clamp_min(0)
    if (wrong := padding != due).any():
        row, rows = _first(wrong)
        return f"{rows} has -1 in {padding[row]} places, not in {due[row]}: its token sees {seen[row]} keys"
    return None


def _outscored(ids: Tensor, scores: Tensor, slack: Tensor) -> str | None:
    """No key that was left out may beat a chosen one, when rounding does its best for the choice."""
    # -1 marks a spare last column.
    taken = torch.zeros(len(ids), scores.shape[1] + 1, dtype=torch.bool)
    taken = taken.scatter_(1, ids % taken.shape[1], True)[:, :-1]
    worst_taken, worst = (scores + slack).where(taken, math.inf).min(1)
    best_left, best = (scores - slack).where(~taken, -math.inf).max(1)
    if not (wrong := best_left > worst_taken).any():
        return None
    row, rows = _first(wrong)
    chosen, left = worst[row], best[row]
    gap = slack[row, chosen] + slack[row, left]
    return (
        f"{rows} holds key {chosen}, which scores {scores[row, chosen]:.7g}, and lacks key {left}, which "
        f"scores {scores[row, left]:.7g}. Rounding explains a gap of {gap:.2g}"
    )


def _first(wrong_rows: Tensor) -> tuple[int, str]:
    """The first wrong row, and the start of a message about it."""
    row = int(wrong_rows.nonzero()[0])
    return row, f"ids: {int(wrong_rows.sum())} of {len(wrong_rows)} rows are wrong. Row {row}"


op.work(_work.sparse_indexer)
