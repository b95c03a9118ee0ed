"""The correct elementwise kernels that faults are planted in. Each takes the function that it applies."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.tensors import widened
from .._shared.types import Change, Kernel

Operator = Callable[[Tensor, Tensor], Tensor]
KEEP_INTEGERS = ("abs", "neg", "floor", "round")


def unary(x: Tensor, fn: str, function: Change | None = None) -> Tensor:
    dtype = x.dtype if x.is_floating_point() or fn in KEEP_INTEGERS else torch.float32
    return (function or getattr(torch, fn))(widened(x.to(dtype))).to(dtype)


def floor_quotient(a: Tensor, b: Tensor) -> Tensor:
    return torch.floor_divide(a.detach(), b.detach())


def binary(a: Tensor, b: Tensor, fn: str, operator: Operator | None = None) -> Tensor:
    common = torch.result_type(a, b)
    dtype = torch.float32 if fn == "div" and not common.is_floating_point else common
    wide = widened(torch.empty(0, dtype=dtype)).dtype
    operator = operator or (floor_quotient if fn == "floor_divide" else getattr(torch, fn))
    y = operator(a.to(wide), b.to(wide))
    return y if fn in ("eq", "lt") else y.to(dtype)


def cast(x: Tensor, to: torch.dtype) -> Tensor:
    return widened(x).to(to, copy=True)


CORRECT: dict[str, Kernel] = {"unary": unary, "binary": binary, "cast": cast}
OPERANDS = {"unary": "x", "binary": "a b", "cast": "x"}
FORWARD_ONLY = ("cast",)
