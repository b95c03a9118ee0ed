from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Choice, Integer, Op, Rows

from ._gradient_range import beyond_float16
from ._products import DTYPES, data, weights

_RANK = Integer(3, minimum=1, maximum=5)
# The operands in which that batch axis has a size of 1.
_BROADCAST = Choice(("none", "a", "b", "both"), "none")
_BATCH_AXES = ("outer", "middle", "batch")


def _batch(case: CaseSettings, operand: str) -> tuple[int, ...]:
    """An operand has the last of the batch axes, as many as its rank allows."""
    sizes = [
        1 if getattr(case, f"broadcast_{axis}") in (operand, "both") else getattr(case, axis)
        for axis in _BATCH_AXES
    ]
    return tuple(sizes[5 - getattr(case, f"{operand}_rank") :])


def _shapes(case: CaseSettings) -> tuple[tuple[int, ...], ...]:
    """Of a, b and the result. A vector has neither rows nor columns."""
    a, b = _batch(case, "a"), _batch(case, "b")
    rows, columns = (case.rows,) * (case.a_rank > 1), (case.columns,) * (case.b_rank > 1)
    count = max(len(a), len(b))
    pairs = zip(*((1,) * (count - len(each)) + each for each in (a, b)), strict=True)
    batch = (second if first == 1 else first for first, second in pairs)
    return (*a, *rows, case.inner), (*b, case.inner, *columns), (*batch, *rows, *columns)


def _scratch(case: CaseSettings) -> int:
    """The result, and the operands once they are broadcast."""
    result = _shapes(case)[2]
    matrices = math.prod(result[: max(case.a_rank, case.b_rank, 2) - 2])
    rows, columns = case.rows if case.a_rank > 1 else 1, case.columns if case.b_rank > 1 else 1
    return matrices * max(rows * columns, case.inner * max(rows, columns))


def _independent(case: CaseSettings) -> Batch | None:
    """The slices of a, if they are those of the result."""
    a, b, result = _shapes(case)
    if len(a) < max(2, len(b)) or a[0] != result[0]:
        return None
    return Batch(("a", "y", *["b"] * (len(a) == len(b) > 2 and b[0] == a[0])))


op = Op(
    "batched_matmul",
    family="tensor",
    shapes={
        "outer": Rows(2),
        "middle": Rows(2),
        "batch": Rows(1, common=(12, 32)),
        "rows": Rows(common=(16, 32, 128)),
        "inner": Rows(common=(16, 32, 128)),
        "columns": Rows(common=(16, 32, 128)),
    },
    params={"a_rank": _RANK, "b_rank": _RANK, **{f"broadcast_{axis}": _BROADCAST for axis in _BATCH_AXES}},
    dtypes=DTYPES,
    differentiable=("a", "b"),
    scratch=_scratch,
    sums_products=True,
    batch=_independent,
)


@op.constraint
def gradients_fit(case: CaseSettings) -> str | None:
    a, b, result = _shapes(case)
    products = math.prod(result) * case.inner
    # b shrinks as its sums grow, and a's gradient with it.
    terms = max(products / max(1, math.prod(b)), math.prod(result) / max(1, math.prod(a)))
    return beyond_float16(case, result, terms)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    a, b, _ = _shapes(case)
    return {"a": data(case, a, case.inner), "b": weights(case, b, (max(len(b) - 2, 0),))}


@op.reference
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A vector is a matrix of one row, or of one column, and that axis leaves the result."""
    y = (a if a.dim() > 1 else a[None]) @ (b if b.dim() > 1 else b[:, None])
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)
