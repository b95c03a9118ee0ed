from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Data, Op, Real, Rows, Size, Stream

from .rounding import merging as rounding

op = Op(
    "merge_attention",
    family="serving_attention",
    shapes={
        "tokens": Rows(),
        "heads": Size(longest=777, common=(128,)),
        "head_dim": Size(longest=2051, common=(80, 96, 128, 192, 512)),
    },
    params={
        # The standard deviation and the mean of each lse. Further out, float32 cannot resolve the shares.
        "spread": Real(2.0, minimum=0, maximum=1e4),
        "shift": Real(0.0, minimum=-2e5, maximum=2e5),
        # Which parts have no keys: some of each, in single heads or in whole tokens; or all of a or of b.
        "empty": Choice(("none", "heads", "tokens", "a", "b"), "none"),
    },
    outputs=("out", "lse"),
    output_dtypes=lambda case: {"lse": torch.float32},
    nonfinite=("lse",),
    rowwise=("out_a", "out_b", "lse_a", "lse_b"),
    scratch=lambda case: case.tokens * case.heads * case.head_dim,
)


def _has_keys(case: CaseSettings, part: str) -> Tensor:
    rows = (case.tokens, case.heads)
    if case.empty not in ("heads", "tokens"):
        return torch.full(rows, case.empty != part)
    # Of each five, one lacks a, one lacks b and one lacks both.
    units = rows if case.empty == "heads" else (case.tokens, 1)
    kinds = case.stream("empty").permutation(math.prod(units)).view(units) % 5
    return ((kinds != "ab".index(part) + 1) & (kinds != 3)).expand(rows)


def _part(case: CaseSettings, part: str) -> tuple[Data, Built]:
    rows = (case.tokens, case.heads)

    def lse(stream: Stream) -> Tensor:
        values = stream.normal(rows).flatten()
        # Some parts weigh exactly the same. An lse of exactly 0 does not mean an empty part.
        values[5::11] = case.stream("ties").normal(values[5::11].shape)
        values[3 + "ab".index(part) :: 13] = 0
        return torch.where(_has_keys(case, part), values.view(rows) * case.spread + case.shift, -math.inf)

    def zeros_if_empty(values: Tensor, stream: Stream) -> Tensor:
        return values.where(_has_keys(case, part)[..., None], 0)

    expandable = case.empty not in ("heads", "tokens")
    return (
        Data((*rows, case.head_dim), edit=zeros_if_empty, expandable=expandable),
        Built(rows, lse, dtype=torch.float32, expandable=expandable),
    )


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    (out_a, lse_a), (out_b, lse_b) = _part(case, "a"), _part(case, "b")
    return {"out_a": out_a, "out_b": out_b, "lse_a": lse_a, "lse_b": lse_b}


@op.reference
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    lse = torch.logaddexp(lse_a, lse_b)
    share_a, share_b = ((part - lse).exp().where(part > -math.inf, 0)[..., None] for part in (lse_a, lse_b))
    return share_a * out_a + share_b * out_b, lse


op.rounding(rounding.merge_attention)
