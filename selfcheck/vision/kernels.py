"""The correct kernels that faults are planted in. They compute in float32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic
from .._shared.fused import Backward, fused
from .._shared.types import Kernel
from .resizing import interpolate

Axes = tuple[int, ...]


def batched_matmul(a: Tensor, b: Tensor, ops: Arithmetic = EXACT) -> Tensor:
    def run(a: Tensor, b: Tensor) -> tuple[Tensor, Backward]:
        left, right = a.float(), b.float()

        def backward(dy: Tensor) -> list[Tensor]:
            da, db = ops.matmul(dy.float(), right.mT), ops.matmul(left.mT, dy.float())
            return [_summed_to(da, a.shape, ops), _summed_to(db, b.shape, ops)]

        return ops.matmul(left, right).to(a.dtype), backward

    y = fused(run, a if a.dim() > 1 else a[None], b if b.dim() > 1 else b[:, None])
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)


def _summed_to(gradient: Tensor, shape: torch.Size, ops: Arithmetic) -> Tensor:
    for axis in range(-gradient.dim(), -2):
        if -axis > len(shape) or shape[axis] == 1:
            gradient = ops.sum(gradient, axis)
    return gradient.reshape(shape)


def per_channel(values: Tensor, images: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (images.dim() - 2))


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + per_channel(bias, y)


def padded(x: Tensor, padding: Axes, mode: str = "constant") -> Tensor:
    return F.pad(x, [size for size in reversed(padding) for _ in range(2)], mode)


def conv(
    x: Tensor, weight: Tensor, stride: Axes, padding: Axes, dilation: Axes, groups: int, bias: Tensor | None
) -> Tensor:
    convolve = (F.conv1d, F.conv2d, F.conv3d)[len(stride) - 1]
    dense, taps = x.float().contiguous(), weight.float().contiguous()
    return with_bias(convolve(dense, taps, None, stride, padding, dilation, groups), bias).to(x.dtype)


def group_norm(
    x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float, ops: Arithmetic = EXACT
) -> Tensor:
    def as_groups(images: Tensor) -> Tensor:
        return images.reshape(len(x), groups, x.shape[1:].numel() // groups)

    def channel_sums(images: Tensor) -> Tensor:
        return ops.sum(images.transpose(0, 1).flatten(1))[:, 0]

    def run(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        rows, gain = as_groups(x.float()), per_channel(weight, x)
        mean, variance = ops.moments(rows)
        inverse = ops.rsqrt(variance + eps)
        unit = (rows - mean) * inverse

        def backward(dy: Tensor) -> list[Tensor]:
            dy = dy.float()
            weighted = as_groups(dy * gain)
            dx = inverse * (weighted - (ops.sum(weighted) + unit * ops.sum(weighted * unit)) / rows.shape[2])
            return [dx.reshape(x.shape), channel_sums(dy * unit.reshape(x.shape)), channel_sums(dy)]

        return with_bias(unit.reshape(x.shape) * gain, bias).to(x.dtype), backward

    return fused(run, x, weight, bias)


CORRECT: dict[str, Kernel] = {
    "batched_matmul": batched_matmul,
    "conv": conv,
    "group_norm": group_norm,
    "interpolate": interpolate,
}
OPERANDS = {
    "batched_matmul": "a b",
    "conv": "x bias weight",
    "group_norm": "x bias weight",
    "interpolate": "x",
}
FORWARD_ONLY: tuple[str, ...] = ()
