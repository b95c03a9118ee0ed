"""What the ops across ranks share."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Flag, Integer, Rows, Size

SHAPES = {"rows": Rows(), "hidden": Size(1)}
PARAMS: dict[str, Integer | Flag] = {
    # x is [rows], [rows, hidden] or [rows, 3, hidden].
    "dims": Integer(2, minimum=1, maximum=3),
    # Whether every step has the same sizes.
    "steady": Flag(),
}
REDUCE = Choice(("sum", "avg", "max"), "sum")


def size_in_step(size: int, step: int) -> int:
    """The case's own size, then a larger one, which outgrows any buffer that was kept, then a smaller one."""
    return (size, size + size // 3 + 1, (size + 1) // 2)[step % 3] + step // 3


def rows_in_step(case: CaseSettings, step: int) -> int:
    return size_in_step(case.rows, 0 if case.steady else step)


def payload(case: CaseSettings, rows: int) -> Data:
    return Data([(rows,), (rows, case.hidden), (rows, 3, case.hidden)][case.dims - 1])


def rounds_nothing(case: CaseSettings) -> bool:
    return bool(case.reduce == "max" or case.ranks == 1)


def reduced(parts: Sequence[Tensor], reduce: str) -> Tensor:
    stacked = torch.stack(list(parts))
    if reduce == "max":
        return stacked.amax(0)
    # Each part may be divided before it travels. A sum's noise allows for partial sums in any order.
    return (stacked / len(parts) if reduce == "avg" else stacked).sum(0)
