from __future__ import annotations

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Op

from . import _extremes, _tensors, _unary_inputs
from ._numbers import SMALLEST_NORMAL
from .rounding import elementwise as rounding
from .rounding.substitution import with_steps

_ROUNDED = ("exp", "log", "log1p", "expm1", "sqrt", "rsqrt", "reciprocal")
_BOUNDED = ("sin", "cos", "tanh", "sigmoid", "erf")
# These keep an integer's dtype.
_EXACT = ("abs", "neg", "floor", "round")

op = Op(
    "unary",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={
        "fn": Choice((*_ROUNDED, *_BOUNDED, *_EXACT)),
        "numbers": _unary_inputs.NUMBERS,
        "rank": _tensors.RANK,
    },
    dtypes=_tensors.DTYPES,
    differentiable=("x",),
    nonfinite=("y", "grad x"),
    exact=lambda case: case.fn in _EXACT,
    rowwise=("x",),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"x": _unary_inputs.operand(case), "fn": case.fn}


@op.constraint
def is_defined(case: CaseSettings) -> str | None:
    if case.dtype == torch.bool and case.fn in _EXACT:
        return f"torch has no {case.fn} of bool"
    return _tensors.misfit(case) or _tensors.uncopyable(case, len(_tensors.shape(case)) > 0)


def _applied(fn: str, x: Tensor) -> Tensor:
    y: Tensor = getattr(torch, fn)(x)
    return y


@op.reference
def unary(x: Tensor, fn: str) -> Tensor:
    return _applied(fn, x if x.is_floating_point() or fn in _EXACT else x.double())


op.rounding(with_steps(unary, _applied=rounding.library_function))


def _is_subnormal(x: Tensor) -> Tensor:
    return (x.abs() < SMALLEST_NORMAL) & (x != 0)


@op.comparable
def extremes_settled(
    outputs: Mapping[str, Tensor], x: Tensor, fn: str, dtypes: Mapping[str, torch.dtype]
) -> dict[str, Tensor]:
    """A device may read a subnormal float32 or bfloat16 as zero. float16's subnormals must be right."""
    y, dtype = outputs["y"], dtypes["x"]
    if not x.is_floating_point():
        return {"y": y}
    if (subnormal := _is_subnormal(x)).any():
        y, tiny = y.clone(), x[subnormal]
        flushed = y[subnormal] == unary(tiny * 0, fn)
        y[subnormal] = unary(tiny, fn).to(dtype).double().where(flushed, y[subnormal])
    return {"y": y if fn in _EXACT else _extremes.overflow_settled(y, dtype, lambda: unary(x, fn))}


@op.judge()
def zeros_have_their_signs(outputs: Mapping[str, Tensor], x: Tensor, fn: str) -> str | None:
    has_signs = fn in _EXACT and x.is_floating_point()
    return _extremes.wrong_zero(outputs["y"], unary(x, fn), x) if has_signs else None


# The size of each derivative that has no bound. It is NaN where the function is.
_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "exp": torch.exp,
    "expm1": torch.exp,
    "log": lambda x: x.rsqrt().square(),
    "log1p": lambda x: (1 + x).rsqrt().square(),
    "sqrt": torch.rsqrt,
    "rsqrt": lambda x: x.rsqrt() / x,
    "reciprocal": lambda x: 1 / x.square(),
}


@op.judged_gradients
def where_finite(x: Tensor, fn: str, dtypes: Mapping[str, torch.dtype]) -> dict[str, Tensor]:
    ordinary = x.isfinite() & ~_is_subnormal(x)
    if fn in _SLOPES:
        ordinary &= _extremes.is_gentle(_SLOPES[fn](x), dtypes["x"])
    return {} if ordinary.all() else {"grad x": ordinary}
