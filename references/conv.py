from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Integer, Normal, Op, Rows, Size

from ._gradient_range import beyond_float16
from ._images import EXTENTS, per_axis
from ._products import BIAS_ROOM, DTYPES, data, weights
from .rounding.conv import with_transforms

_KERNEL, _STRIDE, _PADDING, _DILATION = (
    tuple(f"{name}_{axis}" for axis in "dhw") for name in ("kernel", "stride", "padding", "dilation")
)


def _spans(case: CaseSettings) -> list[int]:
    pairs = zip(per_axis(case, _KERNEL), per_axis(case, _DILATION), strict=True)
    return [(taps - 1) * dilation + 1 for taps, dilation in pairs]


def _padded(case: CaseSettings) -> list[int]:
    pairs = zip(per_axis(case, EXTENTS), per_axis(case, _PADDING), strict=True)
    return [extent + 2 * padding for extent, padding in pairs]


def _pixels(case: CaseSettings) -> list[int]:
    """Of the result, along each axis."""
    axes = zip(_padded(case), _spans(case), per_axis(case, _STRIDE), strict=True)
    return [max(0, (extent - span) // stride + 1) for extent, span, stride in axes]


def _scratch(case: CaseSettings) -> int:
    pixels = math.prod(_pixels(case))
    windows = pixels * math.prod(per_axis(case, _KERNEL)) * max(per_axis(case, _DILATION))
    read = case.in_per_group * max(windows, math.prod(_padded(case)))
    return int(case.batch * case.groups * max(read, case.out_per_group * pixels))


op = Op(
    "conv",
    family="tensor",
    shapes={
        "batch": Rows(),
        "groups": Size(1, common=(2, 32)),
        "in_per_group": Size(common=(3, 4, 16, 32)),
        "out_per_group": Size(common=(4, 16, 32)),
        "depth": Size(1),
        "height": Size(1, common=(7, 14, 28)),
        "width": Size(common=(7, 14, 28)),
        **dict.fromkeys(_KERNEL, Size(1, longest=512, common=(2, 3, 5, 7))),
    },
    params={
        "axes": Integer(2, minimum=1, maximum=3),
        **dict.fromkeys(_STRIDE, Integer(1, minimum=1, maximum=1024)),
        **dict.fromkeys(_PADDING, Integer(0, minimum=0, maximum=1024)),
        **dict.fromkeys(_DILATION, Integer(1, minimum=1, maximum=1024)),
        "bias": Flag(),
    },
    dtypes=DTYPES,
    differentiable=("x", "weight", "bias"),
    rowwise=("x",),
    scratch=_scratch,
)


@op.constraint
def is_possible(case: CaseSettings) -> str | None:
    if 0 in (pixels := _pixels(case)):
        return "the dilated kernel must fit into the padded input"
    if max(per_axis(case, _DILATION)) > 1 and not (case.dtype.is_floating_point or case.dtype == torch.int64):
        return "of the integers, torch dilates only int64"
    terms = max(case.batch * math.prod(pixels), case.out_per_group / case.in_per_group)
    return beyond_float16(case, (case.batch, case.groups * case.out_per_group, *pixels), terms)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    filters, kernel = case.groups * case.out_per_group, (case.in_per_group, *per_axis(case, _KERNEL))
    images = (case.batch, case.groups * case.in_per_group, *per_axis(case, EXTENTS))
    small = None if case.dtype.is_floating_point else lambda values, stream: values.fmod(BIAS_ROOM + 1)
    return {
        "x": data(case, images, math.prod(kernel)),
        "weight": weights(case, (filters, *kernel), tuple(range(1, case.axes + 2))),
        "stride": per_axis(case, _STRIDE),
        "padding": per_axis(case, _PADDING),
        "dilation": per_axis(case, _DILATION),
        "groups": case.groups,
        "bias": Normal((filters,), edit=small) if case.bias else None,
    }


@op.reference
def conv(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    bias: Tensor | None = None,
) -> Tensor:
    """Each group's filters times the windows of its channels, as one matrix product."""
    axes, windows = len(stride), F.pad(x, [size for size in reversed(padding) for _ in range(2)])
    for axis, (taps, step, gap) in enumerate(zip(weight.shape[2:], stride, dilation, strict=True), 2):
        windows = windows.unfold(axis, (taps - 1) * gap + 1, step)[..., ::gap]
    # From [batch, channels, *pixels, *taps] to [channels, *taps, batch, *pixels].
    windows = windows.permute(1, *range(2 + axes, 2 + 2 * axes), 0, *range(2, 2 + axes))
    places = windows.shape[1 + axes :]
    filters = weight.reshape(groups, len(weight) // groups, -1)
    columns = windows.reshape(groups, filters.shape[2], places.numel())
    y = filters @ columns if bias is None else torch.baddbmm(bias.reshape(groups, -1, 1), filters, columns)
    return y.reshape(len(weight), *places).transpose(0, 1)


op.rounding(with_transforms(conv))
