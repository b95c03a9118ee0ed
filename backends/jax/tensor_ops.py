"""The general ops, from `jax.numpy`, `jax.lax` and `jax.image`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._shared.array_library import as_argument, promoted
from .._shared.vendor_library import require
from .base import FLOATS, backend, run

_NAMES = {
    "neg": "negative",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "eq": "equal",
    "lt": "less",
}


def _function(fn: str) -> Any:
    from jax import lax, nn, numpy

    elsewhere = {"rsqrt": lax.rsqrt, "erf": lax.erf, "sigmoid": nn.sigmoid, "logsumexp": nn.logsumexp}
    return elsewhere.get(fn) or getattr(numpy, _NAMES.get(fn, fn))


@backend.kernel("unary", calls="jax.numpy.exp and the like")
def unary(x: Tensor, fn: str) -> Tensor:
    return run(_function(fn), as_argument(x, fn))


@backend.kernel("binary", calls="jax.numpy.add and the like")
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    return run(_function(fn), *promoted(a, b, fn))


@backend.kernel("cast", calls="jax.Array.astype")
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    return run(lambda x: x.astype(str(to).removeprefix("torch.")), x)


@backend.kernel("reduce", calls="jax.numpy.sum and the like")
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    options = {"ddof": 1} if fn == "var" else {}
    axis = None if not x.dim() else dims[0] if fn == "argmax" else dims
    return run(partial(_function(fn), axis=axis, keepdims=keepdim, **options), as_argument(x, fn))


@backend.kernel("cumsum", calls="jax.numpy.cumsum")
def cumsum(x: Tensor, dim: int) -> Tensor:
    return run(partial(_function("cumsum"), axis=dim), torch.atleast_1d(as_argument(x, "cumsum"))).view(
        x.shape
    )


@backend.kernel("sort", calls="jax.numpy.argsort")
def sort(x: Tensor, dim: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    options, lines = {"axis": dim, "descending": descending, "stable": stable}, torch.atleast_1d(x)
    values, indices = (run(partial(_function(fn), **options), lines) for fn in ("sort", "argsort"))
    return values.view(x.shape), indices.view(x.shape)


@backend.kernel("topk", calls="jax.lax.top_k")
def topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    from jax import lax

    require(largest and x.dim(), "top_k gives the largest along an axis")
    values, indices = map(run.tensor, lax.top_k(run.array(x), k, axis=dim))
    return values, indices


@backend.kernel("embedding", calls="jax.numpy.take")
def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    return run(partial(_function("take"), axis=0), weight, ids)


@backend.kernel("gather", calls="jax.numpy.take_along_axis")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    x, places = torch.atleast_1d(x, index)
    # The other axes must have the index's sizes.
    kept = tuple(slice(None if axis == dim % x.dim() else size) for axis, size in enumerate(places.shape))
    return run(partial(_function("take_along_axis"), axis=dim), x[kept], places).view(index.shape)


@backend.kernel("index_add", calls="jax.Array.at.add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    before = (slice(None),) * (dim % max(x.dim(), 1))
    added = run(
        lambda x, index, source: x.at[(*before, index)].add(source), *torch.atleast_1d(x, index, source)
    )
    return added.view(x.shape)


@backend.kernel("batched_matmul", calls="jax.numpy.matmul")
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    return run(_function("matmul"), a, b)


@backend.kernel("conv", dtypes=(*FLOATS, "float64"), calls="jax.lax.conv_general_dilated", composed=True)
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None,
) -> Tensor:
    from jax import lax

    pads = [(size, size) for size in padding]
    options = {"rhs_dilation": dilation, "feature_group_count": groups}
    y = run(lambda x, weight: lax.conv_general_dilated(x, weight, stride, pads, **options), x, weight)
    return y if bias is None else y + bias.view(-1, *[1] * len(stride))


@backend.kernel("interpolate", dtypes=FLOATS, calls="jax.image.resize")
def interpolate(
    x: Tensor, size: tuple[int, ...], mode: str, align_corners: bool | None, antialias: bool
) -> Tensor:
    from jax import image

    is_alike = not align_corners and (mode == "bilinear" or antialias)
    require(is_alike, "resize samples at the pixels' centres, and its cubic has the slope -0.5")
    return run(partial(image.resize, shape=(*x.shape[:2], *size), method=mode, antialias=antialias), x)
