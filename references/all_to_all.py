from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, GroupOp, Peers

from ._collectives import PARAMS, SHAPES, payload, rows_in_step

# `rows` is about how many go from one rank to another.
op = GroupOp(
    "all_to_all",
    family="collectives",
    shapes=SHAPES,
    params={"splits": Choice(("ragged", "even", "some_empty", "one", "shuffled"), "ragged"), **PARAMS},
    exact=lambda case: True,
)


def _count(case: CaseSettings, step: int, source: int, target: int) -> int:
    rows = rows_in_step(case, step)
    turn = 0 if case.steady else step
    if case.splits == "even":
        return rows
    if case.splits == "shuffled":
        # Every rank sends and receives the same total in every step: only the counts tell steps apart.
        return int(case.rows + (target - source + turn) % case.ranks)
    if case.splits == "one" and target != (turn + 1) % case.ranks:
        return 0
    if case.splits == "some_empty" and ((source + 2 * target + turn) % 3 == 0 or source == turn - 1):
        return 0
    # No two ranks send each other equal counts.
    return rows + (source + 3 * target + turn) % 7


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    sent = [_count(case, step, rank, peer) for peer in range(case.ranks)]
    received = [_count(case, step, peer, rank) for peer in range(case.ranks)]
    return {"x": payload(case, sum(sent)), "send_counts": sent, "recv_counts": received}


@op.reference
def all_to_all(x: Tensor, send_counts: list[int], recv_counts: list[int], group: Peers) -> Tensor:
    sent = zip(group.each("x"), group.each("send_counts"), strict=True)
    return torch.cat([rows.split(counts)[group.rank] for rows, counts in sent])
