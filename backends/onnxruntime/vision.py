"""Matrix products, convolutions, group norms and resizing."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import like, run
from .base import DTYPES, backend

_FLOATS = (*DTYPES, "float64")
_MODES = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}


@backend.kernel("batched_matmul", dtypes=(*_FLOATS, "int32", "int64"), backward=False)
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    run("MatMul", [a, b], [y := a.new_empty((*batch, *a.shape[-2:-1], *columns))])
    return y


@backend.kernel("conv", dtypes=_FLOATS, backward=False)
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None,
) -> Tensor:
    axes = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    pixels = [(extent + 2 * pad - (taps - 1) * gap - 1) // step + 1 for extent, taps, step, pad, gap in axes]
    y = x.new_full((len(x), len(weight), *pixels), torch.nan)
    geometry = {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}
    # Only constant weights reach the kernels for blocked channels.
    run("Conv", [x, weight, bias], [y], "", (1, 2), **geometry)
    return y


# Its eps and its statistics are float32, whatever x is.
@backend.kernel("group_norm", dtypes=("float16", "float32"), backward=False)
def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    run("GroupNormalization", [x, weight, bias], [y := like(x)], num_groups=groups, epsilon=eps)
    return y


@backend.kernel("interpolate", dtypes=_FLOATS, backward=False)
def interpolate(
    x: Tensor, size: tuple[int, ...], mode: str, align_corners: bool | None, antialias: bool
) -> Tensor:
    if align_corners and antialias:
        raise Unsupported("with antialias, ONNX aligns the corners and torch does not")
    coordinates = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    y = x.new_full((*x.shape[:2], *size), torch.nan)
    run(
        "Resize",
        [x, None, None, torch.tensor(y.shape)],
        [y],
        constants=(3,),
        mode=_MODES[mode],
        coordinate_transformation_mode=coordinates,
        nearest_mode="floor",
        antialias=int(antialias),
        cubic_coeff_a=-0.5 if antialias else -0.75,
        exclude_outside=int(antialias),
    )
    return y
