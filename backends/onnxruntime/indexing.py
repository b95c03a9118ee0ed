"""Sorting, and reading and adding by index. ONNX's axes need a rank of 1 or more."""

from __future__ import annotations

import torch
from torch import Tensor

from .._shared.onnx_operator import run
from .base import backend

# TopK lacks bfloat16, and ScatterElements adds neither kind of 16-bit float.
_WIDE_OR_WHOLE = ("float32", "float64", "int64", "int32", "int8", "uint8")
_NUMBERS = ("float16", *_WIDE_OR_WHOLE)


@backend.kernel("topk", dtypes=_NUMBERS)
def topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    shape = [k if axis == dim % x.dim() else size for axis, size in enumerate(x.shape)]
    values, indices = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    inputs = [torch.atleast_1d(x), indices.new_tensor([k])]
    run("TopK", inputs, torch.atleast_1d(values, indices), axis=dim, largest=int(largest), sorted=1)
    return values, indices


@backend.kernel("sort", dtypes=_NUMBERS)
def sort(x: Tensor, dim: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    # TopK promises the lower index first among equal keys.
    return topk(x, torch.atleast_1d(x).shape[dim], dim, descending)


@backend.kernel("embedding", backward=False)
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    # padding_idx matters only to the gradient.
    run("Gather", [weight, ids], [y := weight.new_empty((*ids.shape, weight.shape[1]))])
    return y


@backend.kernel("gather", backward=False)
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    y = x.new_empty(index.shape)
    run("GatherElements", torch.atleast_1d(x, index), [torch.atleast_1d(y)], axis=dim)
    return y


@backend.kernel("index_add", dtypes=(*_WIDE_OR_WHOLE, "bool"), backward=False)
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    x, source = torch.atleast_1d(x, source)
    places = index.expand_as(source.movedim(dim, -1)).movedim(-1, dim)
    run("ScatterElements", [x, places, source], [torch.atleast_1d(y)], axis=dim, reduction="add")
    return y
