"""The general ops, from `mlx.core`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._shared.array_library import as_argument, promoted
from .._shared.vendor_library import require
from .base import FLOATS, backend, dtype_of, run

_NAMES = {"neg": "negative", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power"}
_NAMES |= {"eq": "equal", "lt": "less", "amax": "max", "amin": "min"}
# Metal has no float64, and on the CPU most functions take it through float32.
_DTYPES = (*FLOATS, "int64", "int32", "int8", "uint8", "bool")


def _function(fn: str) -> Any:
    import mlx.core as mx

    return getattr(mx, _NAMES.get(fn, fn))


@backend.kernel("unary", dtypes=_DTYPES, calls="mlx.core.exp and the like")
def unary(x: Tensor, fn: str) -> Tensor:
    return run(_function(fn), as_argument(x, fn))


@backend.kernel("binary", dtypes=_DTYPES, calls="mlx.core.add and the like")
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    return run(_function(fn), *promoted(a, b, fn))


@backend.kernel("cast", dtypes=_DTYPES, calls="mlx.core.array.astype")
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    require(torch.float8_e4m3fn not in (x.dtype, to), "MLX has no float8 dtype")
    return run(lambda x: x.astype(dtype_of(to)), x)


@backend.kernel("reduce", dtypes=_DTYPES, calls="mlx.core.sum and the like")
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    options = {"ddof": 1} if fn == "var" else {}
    axis = None if not x.dim() else dims[0] if fn == "argmax" else dims
    y = run(partial(_function(fn), axis=axis, keepdims=keepdim, **options), as_argument(x, fn))
    return y.long() if fn == "argmax" else y


@backend.kernel("cumsum", dtypes=_DTYPES, calls="mlx.core.cumsum")
def cumsum(x: Tensor, dim: int) -> Tensor:
    return run(partial(_function("cumsum"), axis=dim), torch.atleast_1d(as_argument(x, "cumsum"))).view(
        x.shape
    )


@backend.kernel("sort", dtypes=_DTYPES, calls="mlx.core.sort and argsort")
def sort(x: Tensor, dim: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    require(not descending, "MLX sorts upward")
    values, indices = (
        run(partial(_function(fn), axis=dim), torch.atleast_1d(x)) for fn in ("sort", "argsort")
    )
    return values.view(x.shape), indices.long().view(x.shape)


@backend.kernel("embedding", dtypes=_DTYPES, calls="mlx.core.take")
def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    return run(partial(_function("take"), axis=0), weight, ids)


@backend.kernel("batched_matmul", dtypes=FLOATS, calls="mlx.core.matmul")
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    return run(_function("matmul"), a, b)


@backend.kernel("conv", dtypes=FLOATS, calls="mlx.core.conv_general", composed=True)
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None,
) -> Tensor:
    require(groups == 1 or len(stride) < 3, "volumes have no groups")
    options = {"stride": stride, "padding": list(padding), "kernel_dilation": dilation, "groups": groups}
    y = run(partial(_function("conv_general"), **options), x.movedim(1, -1), weight.movedim(1, -1))
    return (y if bias is None else y + bias).movedim(-1, 1)
