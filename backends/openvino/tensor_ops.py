"""The general ops."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._shared.array_library import as_argument, promoted
from .._shared.vendor_library import require
from .base import FLOATS, NUMBERS, backend, element_type, run, run_all

_UNARY = {
    name: name for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "erf", "abs", "floor")
}
_UNARY |= {"neg": "negative", "round": "round"}
_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power", "lt": "less"}
_BINARY |= {"maximum": "maximum", "minimum": "minimum", "remainder": "floor_mod", "eq": "equal"}
_REDUCE = {"sum": "reduce_sum", "mean": "reduce_mean", "amax": "reduce_max", "amin": "reduce_min"}
_MODES = {"nearest": "nearest", "bilinear": "linear_onnx", "bicubic": "cubic"}


def _operation(names: dict[str, str], fn: str) -> str:
    require(fn in names, f"OpenVINO has no operation for {fn}")
    return names[fn]


@backend.kernel("unary", dtypes=FLOATS, backward=False, calls="openvino Exp and the like")
def unary(x: Tensor, fn: str) -> Tensor:
    name = _operation(_UNARY, fn)
    return run(lambda ops, x: getattr(ops, name)(x), as_argument(x, fn))


@backend.kernel("binary", dtypes=FLOATS, backward=False, calls="openvino Add and the like")
def binary(a: Tensor, b: Tensor, fn: str) -> Tensor:
    name = _operation(_BINARY, fn)
    return run(lambda ops, a, b: getattr(ops, name)(a, b), *promoted(a, b, fn))


@backend.kernel("cast", dtypes=NUMBERS, calls="openvino Convert")
def cast(x: Tensor, to: torch.dtype) -> Tensor:
    require(to != torch.int64, "the CPU plugin narrows int64")
    return run(lambda ops, x: ops.convert(x, element_type(to)), x)


@backend.kernel("reduce", dtypes=FLOATS, backward=False, calls="openvino ReduceSum and the like")
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    name, keep = _operation(_REDUCE, fn), keepdim and x.dim() > 0
    return run(lambda ops, x: getattr(ops, name)(x, list(dims), keep), torch.atleast_1d(x))


@backend.kernel("cumsum", dtypes=FLOATS, backward=False, calls="openvino CumSum")
def cumsum(x: Tensor, dim: int) -> Tensor:
    return run(lambda ops, x: ops.cum_sum(x, dim), torch.atleast_1d(x)).view(x.shape)


@backend.kernel("topk", dtypes=NUMBERS, calls="openvino TopK")
def topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    require(x.dim() and k, "TopK takes an axis, and a k of at least 1")
    values, indices = run_all(lambda ops, x: ops.topk(x, k, dim, "max" if largest else "min", "value"), x)
    return values, indices


@backend.kernel("embedding", dtypes=NUMBERS, backward=False, calls="openvino Gather")
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    return run(lambda ops, weight, ids: ops.gather(weight, ids, 0), weight, ids)


@backend.kernel("batched_matmul", dtypes=FLOATS, backward=False, calls="openvino MatMul")
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    return run(lambda ops, a, b: ops.matmul(a, b, False, False), a, b)


@backend.kernel("conv", dtypes=FLOATS, backward=False, calls="openvino Convolution and GroupConvolution")
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None,
) -> Tensor:
    def build(ops: Any, x: Any, weight: Any, bias: Any) -> Any:
        convolve = ops.convolution if groups == 1 else ops.group_convolution
        y = convolve(x, weight, *map(list, (stride, padding, padding, dilation)))
        return y if bias is None else ops.add(y, bias)

    filters = weight if groups == 1 else weight.unflatten(0, (groups, -1))
    return run(build, x, filters, None if bias is None else bias.reshape(-1, *[1] * len(stride)))


@backend.kernel("group_norm", dtypes=FLOATS, backward=False, calls="openvino GroupNormalization")
def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return run(lambda ops, *nodes: ops.group_normalization(*nodes, groups, eps), x, weight, bias)


@backend.kernel("interpolate", dtypes=FLOATS, backward=False, calls="openvino Interpolate")
def interpolate(x: Tensor, size: tuple[int, ...], mode: str, align_corners: bool | None) -> Tensor:
    coordinates = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    axes = list(range(2, x.dim()))
    return run(lambda ops, x: ops.interpolate(x, list(size), _MODES[mode], "sizes", axes=axes, **options), x)
