from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Integer, Op, Real, Rows, Size, in_float32

from ._adamw_inputs import operands
from ._storage import storage_of
from .rounding import adamw as rounding
from .rounding.substitution import with_steps

_SCALARS = {
    "step": Integer(3, minimum=1, maximum=2**24),
    "lr": Real(1e-3, minimum=0, maximum=1),
    "beta1": Real(0.9, minimum=0, maximum=0.999),
    "beta2": Real(0.999, minimum=0.5, maximum=0.9999),
    "eps": Real(1e-8, minimum=1e-15, maximum=1),
    "weight_decay": Real(0.01, minimum=0, maximum=1),
}
_UPDATED = ("param", "exp_avg", "exp_avg_sq")

op = Op(
    "adamw",
    family="training",
    shapes={"rows": Rows(), "columns": Size(common=(1024, 4096, 16384))},
    params={
        **_SCALARS,
        # The moments are zeros, as before a first step.
        "fresh": Flag(),
        # [], [rows·columns], [rows, columns], [rows, 2, columns] or [rows, 2, 3, columns].
        "rank": Integer(2, minimum=0, maximum=4),
    },
    dtypes=("float32", "float16", "bfloat16"),
    outputs=_UPDATED,
    updates=_UPDATED,
    output_dtypes=lambda case: {"exp_avg": torch.float32, "exp_avg_sq": torch.float32},
    rowwise=(*_UPDATED, "grad"),
    scratch=lambda case: case.rows * case.columns,
)


@op.constraint
def scalars_have_one_element(case: CaseSettings) -> str | None:
    return "rank 0 needs 1 row and 1 column" if not case.rank and case.rows * case.columns != 1 else None


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {**operands(case), **{name: getattr(case, name) for name in _SCALARS}}


def moving_average(old: Tensor, new: Tensor, beta: float) -> Tensor:
    return beta * old + (1 - beta) * new


@op.reference
def adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, Tensor, Tensor]:
    with in_float32():
        exp_avg = moving_average(exp_avg, grad, beta1)
        exp_avg_sq = moving_average(exp_avg_sq, grad.square(), beta2)
        mean, mean_square = exp_avg / (1 - beta1**step), exp_avg_sq / (1 - beta2**step)
        param = param * (1 - lr * weight_decay) - lr * mean / (mean_square.sqrt() + eps)
    return param, exp_avg, exp_avg_sq


op.rounding(with_steps(adamw, moving_average=rounding.moving_average))


@op.judge(instead_of=["param"])
def takes_the_step(
    outputs: Mapping[str, Tensor], dtypes: Mapping[str, torch.dtype], **arguments: Any
) -> str | None:
    """The usual limit is a few of the parameter's last places, which is more than a whole step."""
    old, got = arguments["param"], outputs["param"]
    new, *moments = adamw(**arguments)
    slack = rounding.float32_slack(*moments, **arguments)
    limit = slack + storage_of(dtypes["param"]).error(new.abs() + slack)
    excess = ((got - new).abs() / limit).nan_to_num(torch.inf)
    if not (wrong := int((excess > 1).sum())):
        return None
    at = tuple((excess == excess.max()).nonzero()[0].tolist())
    return (
        f"param: {wrong} of {got.numel()} elements are not the true result rounded once; "
        f"worst at {list(at)}: {old[at]:.7g} changed by {got[at] - old[at]:.7g}, "
        f"expected {new[at] - old[at]:.7g} within {limit[at]:.2g}"
    )
