from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, GroupOp, Peers

from ._collectives import PARAMS, SHAPES, payload, rows_in_step

op = GroupOp("all_gather", family="collectives", shapes=SHAPES, params=PARAMS, exact=lambda case: True)


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    return {"x": payload(case, rows_in_step(case, step))}


@op.reference
def all_gather(x: Tensor, group: Peers) -> Tensor:
    return torch.cat(group.each("x"))
