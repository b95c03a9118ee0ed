"""Elementwise kernels with the functions of other libraries."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE
from .._shared.functions import fast_exp, mirrored_sigmoid, piecewise_erf, rational_tanh
from .._shared.fused import Backward, fused
from .._shared.planting import with_values
from .._shared.tensors import EVERY_DTYPE, flushed, widened
from .._shared.types import Change
from .kernels import CORRECT, Operator, binary, unary

catalogue = Catalogue()

for op, kernel in CORRECT.items():
    catalogue.correct(op, "in float32", dtypes=EVERY_DTYPE)(kernel)

_FAST: dict[str, Change] = {
    "exp": fast_exp,
    "log": APPROXIMATE.log,
    "sqrt": lambda x: (x * x.rsqrt()).where((x > 0) & x.isfinite(), x.sqrt()),
    "rsqrt": APPROXIMATE.rsqrt,
    "reciprocal": APPROXIMATE.reciprocal,
    "tanh": rational_tanh,
    "sigmoid": mirrored_sigmoid,
    "erf": piecewise_erf,
}
# From the stored result.
_SLOPES: dict[str, Change] = {
    "exp": lambda y: y,
    "expm1": lambda y: y + 1,
    "sqrt": lambda y: 0.5 / y,
    "rsqrt": lambda y: -0.5 * y * y * y,
    "reciprocal": lambda y: -y * y,
    "tanh": lambda y: 1 - y * y,
    "sigmoid": lambda y: y * (1 - y),
}


@catalogue.correct("unary", "fast functions, and a backward from the stored result")
def fast_unary(x: Tensor, fn: str) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        y = unary(x, fn, _FAST.get(fn))
        return y, lambda dy: [(dy.float() * _SLOPES[fn](y.float())).to(x.dtype)]

    return fused(run, x) if fn in _SLOPES else with_values(unary(x, fn), lambda _: run(x.detach())[0])


@catalogue.correct("unary", "float32's subnormals are flushed", dtypes=EVERY_DTYPE)
def flushing_unary(x: Tensor, fn: str) -> Tensor:
    function: Callable[[Tensor], Tensor] = getattr(torch, fn)
    if not x.is_floating_point():
        return function(x)
    return unary(x, fn, lambda x: with_values(function(with_values(x, flushed)), flushed))


def _by_reciprocal(a: Tensor, b: Tensor) -> Tensor:
    """A divisor near the top of the range is scaled down first, or its reciprocal would be subnormal."""
    if not a.numel():
        # The backward would multiply an empty sum by a zero divisor's infinity.
        return a / b
    scale = torch.where(b.abs() > 2.0**96, 2.0**-32, 1.0)
    return a * (b * scale).reciprocal() * scale


def _from_fmod(a: Tensor, b: Tensor) -> Tensor:
    rest = a.fmod(b)
    return rest.where((rest == 0) | ((rest < 0) == (b < 0)), rest + b)


def _by_logarithm(a: Tensor, b: Tensor) -> Tensor:
    ordinary = (a > 0) & a.isfinite() & b.isfinite()
    fast = (b.detach() * a.detach().log2()).exp2()
    return with_values(a.pow(b), lambda y: fast.where(ordinary, y))


_OTHER_WAYS: dict[str, Operator] = {
    "sub": lambda a, b: -b + a,
    "div": _by_reciprocal,
    "pow": _by_logarithm,
    "remainder": _from_fmod,
    "floor_divide": lambda a, b: (a / b).floor().detach(),
}


@catalogue.correct("binary", "a reciprocal for div, a logarithm for pow, and the floor of a rounded quotient")
def other_binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    return binary(a, b, fn, _OTHER_WAYS.get(fn))


@catalogue.correct("binary", "in float64", dtypes=EVERY_DTYPE)
def wide_binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    def operator(a: Tensor, b: Tensor) -> Tensor:
        return binary(a.double(), b.double(), fn) if a.is_floating_point() else binary(a, b, fn)

    return binary(a, b, fn, operator)


@catalogue.correct("cast", "rounds by scaling to a whole number", dtypes=EVERY_DTYPE)
def scaling_cast(x: Tensor, to: torch.dtype) -> Tensor:
    if not to.is_floating_point or to.itemsize > 2:
        return widened(x).to(to, copy=True)
    wide, limits = widened(x).double(), torch.finfo(to)
    exponent = (wide.frexp().exponent - 1).clamp_min(round(math.log2(limits.tiny)))
    unit = limits.eps * 2.0 ** exponent.double()
    return ((wide / unit).round() * unit).to(to)
