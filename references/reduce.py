from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Flag, Op

from . import _reduced_inputs, _tensors
from .rounding import reduction as rounding
from .rounding.substitution import with_steps

op = Op(
    "reduce",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={
        "fn": Choice(("sum", "mean", "amax", "amin", "var", "logsumexp", "argmax")),
        "dims": _tensors.DIMS,
        "spelling": _tensors.SPELLING,
        "keepdim": Flag(),
        "numbers": _reduced_inputs.NUMBERS,
        "rank": _tensors.RANK,
    },
    dtypes=_tensors.DTYPES,
    differentiable=("x",),
    has_backward=lambda case: case.fn != "argmax",
    nonfinite=("y", "grad x"),
    exact=lambda case: ("y",) if case.fn in ("amax", "amin") else (),
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    x = _reduced_inputs.operand(case, case.fn, _tensors.axes(case))
    return {"x": x, "fn": case.fn, "dims": _tensors.dims(case), "keepdim": case.keepdim}


@op.constraint
def is_defined(case: CaseSettings) -> str | None:
    fn, axes = case.fn, _tensors.axes(case)
    if cause := _tensors.misfit(case, *axes) or _tensors.uncopyable(case, 0 not in axes):
        return cause
    if not case.dtype.is_floating_point:
        if fn in ("mean", "var") or (fn == "argmax" and case.dtype == torch.bool):
            return f"torch has no {fn} of {case.dtype}"
        if case.numbers == "infinities":
            return "integers have no infinities"
    if fn == "argmax" and len(axes) > 1:
        return "argmax takes one dim"
    least = {"sum": 0, "var": 2}.get(fn, 1)
    return f"{fn} needs at least {least} elements" if _reduced_inputs.length(case, axes) < least else None


def _logsumexp(x: Tensor, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    return x.logsumexp(dims, keepdim)


@op.reference
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    """Tied extremes share their gradient equally. A sum of integers is int64."""
    if fn == "argmax":
        return x.argmax(dims[0], keepdim)
    if fn == "logsumexp":
        return _logsumexp(x if x.is_floating_point() else x.double(), dims, keepdim)
    y: Tensor = getattr(torch, fn)(x, dim=dims, keepdim=keepdim)
    return y


op.rounding(with_steps(reduce, _logsumexp=rounding.logsumexp))


@op.judged_gradients
def where_finite(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> dict[str, Tensor]:
    if (finite := x.isfinite()).all():
        return {}
    return {"grad x": finite & reduce(x, fn, dims, keepdim=True).isfinite()}
