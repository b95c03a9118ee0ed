"""Elementwise functions, casts, reductions and running sums. ONNX promotes no dtype."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import element_type, run
from .base import backend

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED = (torch.int64, torch.int32, torch.int8)
_INTEGERS = (*_SIGNED, torch.uint8)
_NUMBERS = (*_FLOATS, *_INTEGERS)

Operators = Mapping[str, tuple[str, tuple[torch.dtype, ...]]]
"""For each function, its operator and the dtypes in which that means the same."""

_UNARY: Operators = {
    **{
        name.lower(): (name, _FLOATS)
        for name in "Exp Log Sqrt Reciprocal Sin Cos Tanh Sigmoid Erf Floor Round".split()  # noqa: SIM905
    },
    "abs": ("Abs", _NUMBERS),
    "neg": ("Neg", (*_FLOATS, *_SIGNED)),
}
_BINARY: Operators = {
    "add": ("Add", _NUMBERS),
    "sub": ("Sub", _NUMBERS),
    "mul": ("Mul", _NUMBERS),
    "div": ("Div", _FLOATS),
    "pow": ("Pow", (*_FLOATS, torch.int64, torch.int32)),
    "maximum": ("Max", _NUMBERS),
    "minimum": ("Min", _NUMBERS),
    "remainder": ("Mod", _INTEGERS),
    "eq": ("Equal", (*_NUMBERS, torch.bool)),
    "lt": ("Less", _NUMBERS),
}
_REDUCE: Operators = {
    "sum": ("ReduceSum", (*_FLOATS, torch.int64)),
    "mean": ("ReduceMean", _FLOATS),
    "amax": ("ReduceMax", (*_NUMBERS, torch.bool)),
    "amin": ("ReduceMin", (*_NUMBERS, torch.bool)),
    "logsumexp": ("ReduceLogSumExp", _FLOATS),
    "argmax": ("ArgMax", _NUMBERS),
}


def _operator(operators: Operators, fn: str, dtype: torch.dtype) -> str:
    name, dtypes = operators.get(fn, ("", ()))
    if dtype not in dtypes:
        raise Unsupported(f"ONNX has no operator for {fn}" + (f" of {dtype}" if name else ""))
    return name


@backend.kernel("unary", backward=False)
def unary(x: Tensor, fn: str) -> Tensor:
    run(_operator(_UNARY, fn, x.dtype), [x], [y := x.new_empty(x.shape)])
    return y


@backend.kernel("binary", backward=False)
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    if a.dtype != b.dtype:
        raise Unsupported("ONNX's operands have one dtype")
    shape = torch.broadcast_tensors(a, b)[0].shape
    y = a.new_empty(shape, dtype=torch.bool if fn in ("eq", "lt") else None)
    run(_operator(_BINARY, fn, a.dtype), [a, b], [y])
    return y


@backend.kernel("cast")
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    y = x.new_empty(x.shape, dtype=to)
    run("Cast", [x], [y], to=element_type(y))
    return y


@backend.kernel("reduce", backward=False)
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    operator, rank = _operator(_REDUCE, fn, x.dtype), x.dim()
    # ONNX's axes need a rank of 1 or more.
    x, keepdim = torch.atleast_1d(x), keepdim and rank > 0
    reduced = {dim % x.dim() for dim in dims}
    sizes = enumerate(x.shape)
    shape = [1 if axis in reduced else size for axis, size in sizes if keepdim or axis not in reduced]
    y = x.new_empty(shape, dtype=torch.int64 if fn == "argmax" else None)
    if fn == "argmax":
        run(operator, [x], [y], axis=dims[0], keepdims=int(keepdim))
    else:
        run(operator, [x, torch.tensor(dims, device=x.device)], [y], keepdims=int(keepdim))
    return y


@backend.kernel("cumsum", dtypes=(*_FLOATS, torch.int64), backward=False)
def cumsum(x: Tensor, dim: int) -> Tensor:
    y = x.new_empty(x.shape)
    run("CumSum", [torch.atleast_1d(x), torch.tensor(dim, device=x.device)], [torch.atleast_1d(y)])
    return y
