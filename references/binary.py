from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Op

from . import _binary_inputs, _extremes, _tensors

_ARITHMETIC = ("add", "sub", "mul", "div", "pow", "maximum", "minimum", "remainder")
_WITHOUT_GRADIENT = ("floor_divide", "eq", "lt")


def _result_dtype(case: CaseSettings) -> torch.dtype:
    if case.fn in ("eq", "lt"):
        return torch.bool
    common = _binary_inputs.common_dtype(case)
    return torch.float32 if case.fn == "div" and not common.is_floating_point else common


op = Op(
    "binary",
    family="tensor",
    shapes=_tensors.SHAPES,
    params={"fn": Choice((*_ARITHMETIC, *_WITHOUT_GRADIENT)), **_binary_inputs.PARAMS, "rank": _tensors.RANK},
    dtypes=_tensors.DTYPES,
    output_dtypes=lambda case: {"y": _result_dtype(case)},
    differentiable=("a", "b"),
    has_backward=lambda case: case.fn not in _WITHOUT_GRADIENT,
    nonfinite=("y", "grad a", "grad b"),
    exact=lambda case: ("y",) if case.fn in ("maximum", "minimum", *_WITHOUT_GRADIENT) else (),
    scratch=lambda case: math.prod(_tensors.shape(case)),
    rowwise=("a", "b"),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {"a": _binary_inputs.operand(case, "a"), "b": _binary_inputs.operand(case, "b"), "fn": case.fn}


@op.constraint
def is_defined(case: CaseSettings) -> str | None:
    dtypes = [_binary_inputs.dtype(case, name) for name in "ab"]
    common = _binary_inputs.common_dtype(case)
    # int8 and uint8 promote to int16, which no case has.
    if case.dtype != (torch.int8 if common == torch.int16 else common):
        return f"a case has the dtype that its operands promote to, which here is {common}"
    if torch.bool in dtypes and case.fn in ("sub", "pow"):
        return f"torch has no {case.fn} of bool"
    if common == torch.bool and case.fn in ("remainder", "floor_divide"):
        return f"torch has no {case.fn} of bool"
    if case.b_value is not None and not dtypes[1].is_floating_point:
        return "b_value needs a b of floats"
    if case.profile.upstream_exponent > 0 and torch.float16 in dtypes and common != torch.float16:
        return "that upstream gradient overflows the float16 operand's"
    sizes = _tensors.shape(case)
    shapes = [_binary_inputs.shape(case, name) for name in "ab"]
    has_rows = all(each and len(each) == len(sizes) and each[0] == sizes[0] for each in shapes)
    return _tensors.misfit(case) or _tensors.uncopyable(case, has_rows)


@op.reference
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    """Cases keep both operands exact in the dtype that they promote to."""
    if floats := [x.dtype for x in (a, b) if x.is_floating_point()]:
        a, b = a.to(floats[0]), b.to(floats[0])
    elif fn == "div":
        a, b = a.double(), b.double()
    y: Tensor = getattr(torch, fn)(a, b)
    return y.detach() if fn in _WITHOUT_GRADIENT else y


def _common_dtype(a: Tensor, b: Tensor, dtypes: Mapping[str, torch.dtype]) -> torch.dtype:
    return _binary_inputs.promoted([dtypes["a"], dtypes["b"]], [a.dim(), b.dim()])


def _floors(a: Tensor, b: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The least and the largest floor of a quotient that was rounded to float32, or float64."""
    quotient, unit = a / b, torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    is_whole = (a.fmod(b) == 0) & (quotient.abs() * unit < 2.0**-2)
    slack = (quotient.abs() * (2 * unit) + 2.0**-126).where(quotient.isfinite() & ~is_whole, 0)
    return (quotient - slack).floor(), (quotient + slack).floor()


@op.comparable
def ties_settled(
    outputs: Mapping[str, Tensor], a: Tensor, b: Tensor, fn: str, dtypes: Mapping[str, torch.dtype]
) -> dict[str, Tensor]:
    y, dtype = outputs["y"], _common_dtype(a, b, dtypes)
    if not y.is_floating_point():
        return {"y": y}
    if fn == "remainder":
        # SLEEF's fmod, which torch's vector code calls, is documented only for a quotient that fits.
        return {"y": y.where(~(a.double() / b.double()).abs().gt(1e38) | a.isinf() | (b == 0), 0)}
    if fn != "floor_divide":
        return {"y": _extremes.overflow_settled(y, dtype, lambda: binary(a, b, fn))}
    a, b = a.double(), b.double()
    true, (least, most) = binary(a, b, fn), _floors(a, b, dtype)
    right = (y == true) | ((least.to(dtype) <= y) & (y <= most.to(dtype)))
    # With an infinite operand, the floor of the quotient and the count of whole divisors differ.
    return {"y": true.to(dtype).double().where(right | a.isinf() | b.isinf(), y)}


def _slopes(a: Tensor, b: Tensor, fn: str) -> tuple[Tensor, Tensor]:
    """About the sizes of both derivatives, and NaN where there is none."""
    one = a.new_ones(())
    if fn == "pow":
        return (1 + b.abs()) * a.pow(b - 1), torch.xlogy(a.pow(b), a).where(a >= 0, math.nan)
    if fn == "div":
        return 1 / b, a / b / b
    if fn == "remainder":
        return one, a / b
    return (b, a) if fn == "mul" else (one, one)


def _is_moderate(x: Tensor) -> Tensor:
    """Whether float32 holds its square."""
    return (x == 0) | ((x.abs() > 2.0**-60) & (x.abs() < 2.0**60))


@op.judged_gradients
def where_finite(a: Tensor, b: Tensor, fn: str, dtypes: Mapping[str, torch.dtype]) -> dict[str, Tensor]:
    dtype = _common_dtype(a, b, dtypes)
    a, b = a.double(), b.double()
    ordinary = _extremes.is_finite(binary(a, b, fn), dtype) & _is_moderate(a) & _is_moderate(b)
    masks = {}
    for name, x, slope in zip("ab", (a, b), _slopes(a, b, fn), strict=True):
        fair = ordinary & _extremes.is_gentle(slope, dtype, dtypes[name])
        if fn == "remainder" and name == "b":
            fair &= torch.eq(*_floors(a, b, dtype))
        if not fair.all():
            masks[f"grad {name}"] = (~fair).long().sum_to_size(x.shape) == 0
    return masks
