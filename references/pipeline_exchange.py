from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Data, Flag, GroupOp, Peers, Rows, Size

from ._collectives import size_in_step

op = GroupOp(
    "pipeline_exchange",
    family="collectives",
    shapes={"seq": Rows(), "batch": Rows(), "hidden": Size()},
    params={
        # With "mixed", each link is busy or idle by turns, as while a pipeline fills and drains.
        "direction": Choice(("both", "forward", "backward", "mixed"), "both"),
        # Whether the last rank and the first are neighbours.
        "ring": Flag(),
        # Within a step "equal" lengths are the same, but only "fixed" ones are told to the receiver.
        "lengths": Choice(("varied", "some_empty", "equal", "fixed"), "varied"),
    },
    outputs=("from_prev", "from_next"),
    received={"from_prev": "recv_prev", "from_next": "recv_next"},
    exact=lambda case: True,
)

_FORWARD, _BACKWARD = 1, -1


def _sends(case: CaseSettings, step: int, rank: int, way: int) -> bool:
    if not case.ring and not (0 <= rank < case.ranks and 0 <= rank + way < case.ranks):
        return False
    if case.direction == "mixed":
        return bool((rank % case.ranks + step + (way == _BACKWARD)) % 3 != 2)
    return case.direction in ("both", "forward" if way == _FORWARD else "backward")


def _length(case: CaseSettings, step: int, rank: int, way: int) -> int:
    common = size_in_step(case.seq, step)
    link = 2 * rank + (way == _BACKWARD)
    if case.lengths in ("equal", "fixed"):
        return common
    if case.lengths == "some_empty" and (link + step) % 3 == 0:
        return 0
    return int(common + (link + 3 * step) % (2 * case.ranks))


@op.rank_inputs
def inputs(case: CaseSettings, rank: int, step: int) -> Arguments:
    def shape(way: int) -> tuple[int, int, int]:
        return _length(case, step, rank, way), case.batch, case.hidden

    return {
        "to_next": Data(shape(_FORWARD)) if _sends(case, step, rank, _FORWARD) else None,
        "to_prev": Data(shape(_BACKWARD)) if _sends(case, step, rank, _BACKWARD) else None,
        "recv_prev": _sends(case, step, rank - 1, _FORWARD),
        "recv_next": _sends(case, step, rank + 1, _BACKWARD),
        "dtype": case.dtype,
        "shape": shape(_FORWARD) if case.lengths == "fixed" else None,
    }


@op.reference
def pipeline_exchange(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    group: Peers,
    shape: tuple[int, int, int] | None = None,
) -> tuple[Tensor | None, Tensor | None]:
    return (
        group.each("to_next")[group.rank - 1] if recv_prev else None,
        group.each("to_prev")[(group.rank + 1) % group.size] if recv_next else None,
    )
