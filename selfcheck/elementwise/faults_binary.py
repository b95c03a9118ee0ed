"""Faults in binary: signs and special values, broadcasting, type promotion and gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.planting import Planter, backward_only, with_gradient, with_values
from .._shared.tensors import INTEGERS, shape, with_fn
from .._shared.types import HALVES
from .kernels import CORRECT, Operator, binary

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
FLOATS, SIGNED, WIDE_INTEGERS = ("float32", *HALVES), INTEGERS[:3], INTEGERS[:2]


def computing(fn: str, name: str, operator: Operator, dtypes: Sequence[str] = FLOATS) -> None:
    def values(a: Tensor, b: Tensor) -> Tensor:
        return with_values(binary(a, b, fn), lambda y: operator(a.detach(), b.detach()).to(y.dtype))

    catalogue.fault("binary", f"{fn} {name}", when=with_fn(fn), dtypes=dtypes)(
        partial(binary, operator=values)
    )


def differentiating(fn: str, name: str, operator: Operator) -> None:
    catalogue.fault("binary", f"the gradient of {fn} {name}", when=with_fn(fn))(
        backward_only(binary, partial(binary, operator=operator))
    )


computing("remainder", "has the sign of a", torch.fmod, (*FLOATS, *SIGNED))
computing("remainder", "is a - floor(a / b)·b", lambda a, b: a - (a / b).floor() * b)
computing("remainder", "of an exact multiple is b", lambda a, b: a.fmod(b) + b * ((a < 0) != (b < 0)), SIGNED)
computing("floor_divide", "truncates", partial(torch.div, rounding_mode="trunc"), (*FLOATS, *SIGNED))
computing("floor_divide", "passes through float32", lambda a, b: (a / b).floor(), WIDE_INTEGERS)
computing("floor_divide", "multiplies by a reciprocal", lambda a, b: (a * (1 / b)).floor())
computing("floor_divide", "rounds the quotient first", lambda a, b: (a / b).bfloat16().floor(), ["bfloat16"])
computing("pow", "of a negative base is NaN", lambda a, b: (b * a.log()).exp())
computing("pow", "loses the sign of a negative base", lambda a, b: a.pow(b).abs())
computing("pow", "of 0 and 0 is NaN", lambda a, b: a.pow(b).where((a != 0) | (b != 0), torch.nan))
computing("pow", "passes through float32", lambda a, b: a.float().pow(b), WIDE_INTEGERS)
computing("div", "adds an epsilon to b", lambda a, b: a / (b + 1e-12), ["float32", "bfloat16"])
computing("div", "stores the reciprocal in float16", lambda a, b: a * (1 / b).half(), ["float16"])
computing("add", "saturates", lambda a, b: (a + b).clamp(-65504, 65504), ["float16"])
computing("add", "of bytes saturates", lambda a, b: (a.int() + b).clamp_max(255), ["uint8"])
computing("add", "of bool is an exclusive or", torch.logical_xor, ["bool"])
computing("mul", "keeps the low 32 bits", lambda a, b: a.int() * b.int(), ["int64"])
computing("maximum", "passes through float32", lambda a, b: a.float().maximum(b.float()), WIDE_INTEGERS)
computing("minimum", "reads bytes as signed", lambda a, b: a.char().minimum(b.char()), ["uint8"])
computing("lt", "looks at the sign of a - b", lambda a, b: a - b < 0, INTEGERS)
computing("lt", "is not (a > b)", lambda a, b: ~(a > b))
computing("eq", "looks at a - b, which fails for infinities", lambda a, b: a - b == 0)
computing(
    "eq", "compares bits, so that -0 differs from 0", lambda a, b: (a == b) & (a.signbit() == b.signbit())
)
computing("eq", "compares in float32", lambda a, b: a.float() == b.float(), ["float64", *WIDE_INTEGERS])

differentiating("maximum", "goes to a alone at a tie", lambda a, b: a.where(a >= b, b))
differentiating("remainder", "never reaches b", lambda a, b: a.remainder(b.detach()) + 0 * b)
differentiating("div", "has the wrong sign for b", lambda a, b: a / with_gradient(b, torch.neg))

plant.misled(
    "binary",
    "a scalar a changes places with b",
    lambda true: {"a": true.b, "b": true.a},
    when=lambda case: case.a_along == "scalar" and case.fn in ("sub", "div"),
)
plant.misled(
    "binary",
    "b is broadcast from its first axis, where the sizes allow",
    lambda true: {"b": true.b[:, None]},
    when=lambda case: case.b_along == "d1" and case.trimmed and shape(case) == [8, 8],
)
plant.misled(
    "binary",
    "b is converted to a's narrower dtype",
    lambda true: {"b": true.b.to(true.a.dtype).to(true.b.dtype)},
    when=lambda case: case.a_dtype != "same",
    dtypes=["float32", "float64", *WIDE_INTEGERS],
)
plant.misled(
    "binary",
    "bfloat16 beside float16 is read as float16",
    lambda true: {"b": true.b.half().bfloat16()},
    when=lambda case: (case.a_dtype, case.b_dtype) == ("float16", "bfloat16"),
    dtypes=["float32"],
)
plant.misled(
    "binary",
    "a scalar's storage offset is ignored",
    lambda true: {"b": with_values(true.b, lambda b: b.as_strided((), (), 0).clone())},
    when=lambda case: case.b_along == "scalar" and "b" in case.layouts,
)
for exponent in (0.5, -0.5, -2):
    plant.misled(
        "binary",
        f"the path for the exponent {exponent} has the wrong sign",
        lambda true: {"b": -true.b},
        when=lambda case, exponent=exponent: case.b_value == exponent,
    )


def _broadcasts_b(case: Any) -> bool:
    return case.b_along != "all" and case.a_along == "all" and case.fn in ("add", "mul")


def _narrow_sum(shape: torch.Size, dtype: torch.dtype, dy: Tensor) -> Tensor:
    """A gradient whose sum over the broadcast axes is that of a running sum in `dtype`."""
    axis = max(range(dy.dim()), key=lambda axis: dy.shape[axis] // (shape[axis] or 1))
    total, first = torch.zeros_like(dy.narrow(axis, 0, 1), dtype=dtype), torch.zeros_like(dy)
    if shape[axis] > 1:
        return dy
    for part in dy.split(4, axis):
        total += part.sum(axis, keepdim=True)
    first.narrow(axis, 0, 1).copy_(total)
    return first


@catalogue.fault(
    "binary",
    "the gradient of a broadcast b is summed in 16 bits",
    when=lambda case: _broadcasts_b(case) and max(shape(case)) > 1024 and len(shape(case)) == 2,
    dtypes=HALVES,
)
def _narrow_gradient(a: Tensor, b: Tensor, fn: str) -> Tensor:
    sizes = torch.Size([*[1] * (a.dim() - b.dim()), *b.shape])
    spread = with_gradient(b.float().expand(a.shape), partial(_narrow_sum, sizes, b.dtype))
    return binary(a.float(), spread, fn).to(a.dtype)


@catalogue.fault("binary", "the gradient of a broadcast b is a mean", when=_broadcasts_b)
def _averaging(a: Tensor, b: Tensor, fn: str) -> Tensor:
    return binary(a, with_gradient(b, lambda db: db * b.numel() / max(a.numel(), 1)), fn)


common.grid_ends("binary", "d0", 0, 65535)
common.grid_ends("binary", "d1", -1, 8192)
common.tail_unread("binary", "a", "d1", -1, 4096)
common.operand_through_float16("binary", "b")
common.stale_options("binary", "a", "fn")
