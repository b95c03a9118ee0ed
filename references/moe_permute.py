from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Op, Rows, Size

from . import _dispatch

op = Op(
    "moe_permute",
    family="experts",
    shapes={
        "tokens": Rows(),
        "hidden": Size(longest=33000),
        "experts": Size(longest=2051, common=(128, 384, 512, 1024)),
        "k": Size(at_most="experts", longest=64, common=(6, 10)),
    },
    params={"load": Choice((*_dispatch.LOADS, "repeated"), "random"), **_dispatch.PADDING_PARAMS},
    outputs=("rows", "index", "counts"),
    exact=lambda case: True,
    scratch=lambda case: case.tokens * case.k * case.hidden + case.experts,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": _dispatch.token_rows(case), "ids": _dispatch.ids(case), "experts": case.experts}


op.constraint(_dispatch.nothing_to_poison)


@op.reference
def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    kept = ids >= 0
    order = ids.where(kept, experts).flatten().argsort(stable=True)
    index = order.argsort().view(ids.shape).where(kept, -1)
    return x[order // ids.shape[1]], index, ids[kept].bincount(minlength=experts)


@op.judge(instead_of=["index"])
def sorts_by_expert(outputs: Mapping[str, Tensor], x: Tensor, ids: Tensor, experts: int) -> str | None:
    """Each copy has a row of its own among its expert's."""
    index, kept = outputs["index"].long(), ids >= 0
    counts = ids[kept].bincount(minlength=experts)
    ends = counts.cumsum(0)
    first, last = (ends - counts)[ids].where(kept, -1), (ends - 1)[ids].where(kept, -1)
    if (misplaced := (index < first) | (index > last)).any():
        at = tuple(misplaced.nonzero()[0].tolist())
        wanted = f"rows {first[at]} to {last[at]} of expert {ids[at]}" if kept[at] else "-1"
        count = f"{misplaced.sum()} of {ids.numel()} copies"
        return f"index: {count} are misplaced; at {list(at)} got {index[at]}, expected {wanted}"
    if (shared := index[kept].bincount() > 1).any():
        return f"index: several copies have row {int(shared.nonzero()[0])}"
    return None


@op.comparable
def in_token_order(outputs: Mapping[str, Tensor], x: Tensor, ids: Tensor, experts: int) -> dict[str, Tensor]:
    """[T,k,C]: the row that each copy's index names. The other rows are not judged."""
    rows = outputs["rows"][outputs["index"].long().clamp(0, ids.numel() - 1)]
    return {"rows[index]": rows.where(ids[..., None] >= 0, torch.zeros(())), "counts": outputs["counts"]}
