"""Matrix products, convolutions, group norms and resizing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported, called

from .._shared.vendor_library import refusals
from .base import backend

_F = "torch.nn.functional."


@contextmanager
def _declining_integers(x: Tensor) -> Iterator[None]:
    """Few accelerators multiply integers, and each says so in its own words."""
    try:
        yield
    except RuntimeError as error:
        if x.is_floating_point() or x.device.type == "cpu":
            raise
        raise Unsupported(f"torch has no {x.dtype} kernel for this on {x.device.type}") from error


@backend.kernel("batched_matmul", calls="torch.matmul")
def batched_matmul(a: Tensor, b: Tensor) -> Tensor:
    with _declining_integers(a):
        return torch.matmul(a, b)


@backend.kernel("conv", calls=_F + "conv1d, conv2d or conv3d")
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None,
) -> Tensor:
    called(f"{_F}conv{len(stride)}d")
    with _declining_integers(x):
        return (F.conv1d, F.conv2d, F.conv3d)[len(stride) - 1](
            x, weight, bias, stride, padding, dilation, groups
        )


@backend.kernel("group_norm", calls=_F + "group_norm")
def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.group_norm(x, groups, weight, bias, eps)


@backend.kernel("interpolate", calls=_F + "interpolate")
def interpolate(
    x: Tensor, size: tuple[int, ...], mode: str, align_corners: bool | None, antialias: bool
) -> Tensor:
    if antialias and x.element_size() == 2 and x.device.type == "cpu":
        raise Unsupported("on the CPU, torch has no antialiasing in 16 bits")
    # CUDA's antialiasing keeps the filter in shared memory, which bounds how far an image can shrink.
    with refusals("Please reduce the scale factor"):
        y: Tensor = F.interpolate(x, size, mode=mode, align_corners=align_corners, antialias=antialias)
    return y
