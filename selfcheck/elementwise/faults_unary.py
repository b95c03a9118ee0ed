"""Faults in unary: formulas that fail in a part of the range, special values, and gradients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.functions import cubic_exp2, exp_by_exp2
from .._shared.planting import backward_only, misreading, with_values, without_low_bits
from .._shared.tensors import flushed, shape, through, with_fn
from .._shared.types import HALVES, Change
from .kernels import CORRECT, unary

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
FLOATS, WIDE_RANGE = ("float32", *HALVES), ("float32", "bfloat16")


def computing(fn: str, name: str, function: Change, dtypes: Sequence[str] = FLOATS) -> None:
    def values(x: Tensor) -> Tensor:
        return with_values(getattr(torch, fn)(x), lambda _: function(x.detach()))

    catalogue.fault("unary", f"{fn} {name}", when=with_fn(fn), dtypes=dtypes)(partial(unary, function=values))


def differentiating(fn: str, name: str, function: Change) -> None:
    catalogue.fault("unary", f"the gradient of {fn} {name}", when=with_fn(fn))(
        backward_only(unary, partial(unary, function=function))
    )


computing("exp", "clamps its input, and so never overflows", lambda x: x.clamp(-87, 88).exp(), WIDE_RANGE)
computing("exp", "of -inf is NaN", lambda x: x.exp() + (x - x).where(x < 0, 0))
computing("exp", "is a cubic", lambda x: cubic_exp2(x * math.log2(math.e)), ["float32"])
computing("expm1", "is exp(x) - 1", lambda x: exp_by_exp2(x) - 1, WIDE_RANGE)
computing("log1p", "is log(1 + x)", lambda x: (1 + x).log(), WIDE_RANGE)
computing("log1p", "of inf is NaN", lambda x: ((1 + x).log() * x / (1 + x - 1)).where(1 + x != 1, x))
computing("log", "of a negative number is finite", lambda x: x.abs().log())
computing("log", "of 0 is finite", lambda x: x.where(x != 0, 1e-38).log())
computing("sqrt", "is x times rsqrt(x), and so NaN at 0", lambda x: x * x.rsqrt())
computing("rsqrt", "has 12 bits", lambda x: without_low_bits(x.rsqrt(), 11), ["float32"])
computing(
    "rsqrt", "takes a Newton step, and so is NaN at 0", lambda x: x.rsqrt() * (1.5 - x * x.rsqrt() ** 2 / 2)
)
computing("reciprocal", "of -0 is +inf", lambda x: 1 / (x + 0))
computing("sin", "reduces its angle in float32", lambda x: x.remainder(2 * math.pi).sin())
computing("cos", "is a shifted sine", lambda x: (x + math.pi / 2).sin(), WIDE_RANGE)
computing("tanh", "is a ratio of exponentials", lambda x: (2 * x).expm1() / ((2 * x).exp() + 1))
computing("tanh", "of NaN is 1", lambda x: x.nan_to_num(10).tanh())
computing("sigmoid", "is a ratio of exponentials", lambda x: x.exp() / (1 + x.exp()))
computing("erf", "is a scaled tanh", lambda x: (1.128379 * x + 0.100906 * x**3).tanh(), ["float32"])
computing("abs", "keeps the sign of -0", lambda x: (-x).where(x < 0, x))
computing("neg", "is 0 - x", lambda x: 0 - x)
computing("floor", "passes through int32", lambda x: x.floor().int().float().where(x != 0, x))
computing("floor", "truncates", torch.trunc)
computing("round", "takes ties away from zero", lambda x: (x.abs() + 0.5).floor().copysign(x))
computing(
    "round", "adds and subtracts 2^23", lambda x: (x.abs() + 2.0**23 - 2.0**23).copysign(x), ["float32"]
)
computing("abs", "of integers passes through float32", lambda x: x.float().abs(), ["int64", "int32"])
for fn in ("exp", "sqrt", "tanh"):
    computing(
        fn,
        "of float64 runs in float32",
        lambda x, fn=fn: getattr(x.float(), fn)().double(),  # type: ignore[misc]
        ["float64"],
    )

differentiating("abs", "is 1 at 0", lambda x: x.where(x >= 0, -x))
differentiating("cos", "has the wrong sign", lambda x: -x.cos())
differentiating("erf", "lacks its factor", lambda x: x.erf() * math.sqrt(math.pi) / 2)
differentiating("expm1", "is its result", lambda x: x.exp() - x)
differentiating("round", "passes straight through", lambda x: x.clone())

catalogue.fault("unary", "float16's subnormals are read as 0", dtypes=["float16"])(
    misreading(unary, "x", flushed)
)
catalogue.fault(
    "unary", "integers pass through float16", dtypes=["int64", "int32"], when=with_fn("sqrt", "log")
)(misreading(unary, "x", through(torch.float16)))
for name, read_as in (("int8", torch.uint8), ("uint8", torch.int8)):
    catalogue.fault(
        "unary", f"{name} is read with the other sign", dtypes=[name], when=with_fn("sqrt", "exp")
    )(misreading(unary, "x", partial(Tensor.to, dtype=read_as)))
catalogue.fault("unary", "true is read as -1", dtypes=["bool"])(misreading(unary, "x", lambda x: -x.float()))
common.grid_ends("unary", "d0", 0, 65535)
common.tail_unread("unary", "x", "d0", 0, 4096)
common.gradient_tail_unwritten("unary", "x", "d0", 0, 1024)
common.operand_through_float16("unary", "x")
common.result_through_bfloat16("unary")
common.stale_options("unary", "x", "fn")


def _has_short_rows(case: Any) -> bool:
    return case.fn == "round" and shape(case)[-1] < 8 and "x" in case.layouts


catalogue.fault("unary", "round takes ties upward on the scalar path", when=_has_short_rows)(
    partial(unary, function=lambda x: (x + 0.5).floor().copysign(x))
)
