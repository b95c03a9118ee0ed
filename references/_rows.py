"""The sizes of ops that take any number of leading axes."""

from __future__ import annotations

from kconform.contract import CaseSettings, Integer, Rows, Size

LEADING = {"batch": Rows(longest=12289), "seq": Rows()}
SHAPES: dict[str, Size] = {**LEADING, "hidden": Size(common=(1024, 4096))}
RANK = Integer(3, minimum=2, maximum=4)


def leading(case: CaseSettings) -> tuple[int, ...]:
    if case.rank == 2:
        return (case.batch * case.seq,)
    return (case.batch, case.seq) if case.rank == 3 else (case.batch, 2, case.seq)
