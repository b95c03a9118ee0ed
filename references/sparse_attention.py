from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Flag, Op, Rows, Size

from . import _landmarks as landmarks
from . import _latent_attention as latent
from . import _work
from ._attention import Result
from ._latent_attention import attend_rows
from ._pages import nan_outside
from .rounding import latent_attention as rounding
from .rounding.substitution import with_steps

op = Op(
    "sparse_attention",
    family="serving_attention",
    shapes={
        "tokens": Rows(longest=12289),
        "kv_rows": Size(),
        # The length of a token's list. It may exceed `kv_rows`: the rest is -1.
        "top": Size(longest=6144, common=(128,)),
        **latent.SHAPES,
    },
    params={
        **latent.PARAMS,
        # Where a list has -1. With "mixed" the tokens take turns, and some have only one entry.
        # "empty" is the same, but every third token has none.
        "padding": Choice(("mixed", "empty", "none", "tail", "head", "scattered", "gap"), "mixed"),
        "order": Choice(("shuffled", "ascending", "consecutive"), "shuffled"),
        # Whether the rows that no token lists hold NaN. The first and the last row are then among them.
        "unused_nan": Flag(),
    },
    rowwise=("q", "indices"),
    scratch=lambda case: case.tokens * case.top * (case.heads + latent.width(case)),
)
op.constraint(latent.rows_overflow)

# More tokens' landmarks would make too many rows heavy.
_TOKENS_WITH_LANDMARKS = 8


def _listed(case: CaseSettings, most: int) -> Tensor:
    """[T,K]: True where a list has an entry. No list has more than `most`."""
    stream, column = case.stream("padding"), torch.arange(case.top)
    count = stream.integers(most, (case.tokens, 1)) + 1
    rank = stream.permutation(case.top)[(column + stream.integers(case.top, (case.tokens, 1))) % case.top]
    patterns: dict[str, Tensor] = {
        "none": column < most,
        "scattered": rank < count,
        "head": column >= case.top - count,
        "tail": column < count,
        "single": rank == 0,
        "gap": (column < count // 2) | (column >= case.top - (count + 1) // 2),
    }
    if case.padding in patterns:
        return patterns[case.padding].expand(case.tokens, -1)
    token = torch.arange(case.tokens)
    choices = torch.stack([each.expand(case.tokens, -1) for each in patterns.values()])
    mixed = choices[token % len(patterns), token]
    if case.padding == "empty":
        mixed[(case.tokens - token) % 3 == 1] = False
    return mixed


def _indices(case: CaseSettings) -> Tensor:
    stream, margin = case.stream("indices"), int(case.unused_nan and case.kv_rows > 2)
    usable = case.kv_rows - 2 * margin
    listed = _listed(case, min(case.top, usable))
    # Each list is a stretch of one order of all rows, which goes round. So its entries are distinct.
    order, starts = torch.arange(usable), stream.integers(usable, (case.tokens, 1))
    if case.order != "consecutive":
        order[1:-1] = stream.permutation(max(0, usable - 2)) + 1
    # The first token lists the last row and the first.
    starts[:1] = usable - 1
    ids = order[(starts + listed.cumsum(1) - 1) % usable]
    if case.order == "ascending":
        ids = ids.where(listed, usable).sort(1).values.gather(1, (listed.cumsum(1) - 1).clamp_min(0))
    return (ids + margin).where(listed, -1)


def _mask_of_rows(case: CaseSettings, ids: Tensor) -> Tensor:
    return torch.bincount(ids[ids != -1], minlength=case.kv_rows) > 0


def _landmarks(case: CaseSettings) -> Tensor:
    """The rows that are first or last in a list, or beside a likely split of it."""
    ids = _indices(case)[:_TOKENS_WITH_LANDMARKS]
    first, end = (ids != -1).long().argmax(1), case.top - (ids != -1).flip(1).long().argmax(1)
    return _mask_of_rows(case, ids[landmarks.of_sequences(torch.arange(case.top), end, first)])


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    keys = min(case.top, case.kv_rows)
    q, kv = latent.queries_and_rows(case, case.tokens, (case.kv_rows,), lambda: _landmarks(case), keys)
    return {
        "q": q,
        "kv": nan_outside(lambda: _mask_of_rows(case, _indices(case)), kv) if case.unused_nan else kv,
        "indices": Built(
            (case.tokens, case.top),
            lambda stream: _indices(case),
            dtype=torch.int32,
            # With one token, it is the list's entries that would be repeated.
            expandable=case.tokens > 1,
        ),
        "scale": latent.scale(case),
        "v_dim": case.v_dim,
    }


@op.reference
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Result:
    return attend_rows(q, kv[indices], indices != -1, scale, v_dim)


op.rounding(with_steps(sparse_attention, attend_rows=rounding.attend_rows))
op.work(_work.sparse_attention)
