from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Data, Flag, Integer, Op, Rows, Size

from . import _nearest
from ._gradient_range import beyond_float16
from ._images import EXTENTS, per_axis
from ._resampling import Resampling
from .rounding.resizing import with_one_sum

_SIZES = tuple(f"out_{name}" for name in EXTENTS)
# Beyond it, a float32 coordinate is off by a good part of a pixel.
_LONGEST = 1 << 17


def _scratch(case: CaseSettings) -> int:
    extents, sizes = per_axis(case, EXTENTS), per_axis(case, _SIZES)
    largest = 0
    for axis, (extent, size) in enumerate(zip(extents, sizes, strict=True)):
        taps = 1
        if case.mode != "nearest":
            taps += 2 * Resampling(extent, size, case.mode, case.align_corners, case.antialias).reach
        # The reference starts with the first axis, and many kernels with the last.
        first_to_last = math.prod((*sizes[: axis + 1], *extents[axis + 1 :], taps))
        largest = max(largest, first_to_last, math.prod((*extents[:axis], *sizes[axis:])))
    return int(case.batch * case.channels * largest)


op = Op(
    "interpolate",
    family="tensor",
    shapes={
        "batch": Rows(),
        "channels": Size(common=(3, 4, 16)),
        "depth": Size(1, maximum=_LONGEST),
        "height": Size(1, maximum=_LONGEST, common=(16, 27)),
        "width": Size(maximum=_LONGEST, common=(16, 27)),
        **{f"out_{name}": Size(name, maximum=_LONGEST, common=(32,)) for name in EXTENTS},
    },
    params={
        "mode": Choice(("nearest", "bilinear", "bicubic")),
        "align_corners": Flag(),
        "antialias": Flag(),
        "axes": Integer(2, minimum=1, maximum=3),
    },
    differentiable=("x",),
    rowwise=("x",),
    exact=lambda case: ["y"] if case.mode == "nearest" else [],
    scratch=_scratch,
)


@op.constraint
def is_possible(case: CaseSettings) -> str | None:
    if case.mode == "nearest" and (case.align_corners or case.antialias):
        return "nearest takes neither align_corners nor antialias"
    if case.mode != "nearest" and case.axes != 2:
        return f"{case.mode} has two axes"
    extents, sizes = per_axis(case, EXTENTS), per_axis(case, _SIZES)
    terms = math.prod(max(1, size / extent) for extent, size in zip(extents, sizes, strict=True))
    # The gradient does not depend on the data.
    return beyond_float16(case, (case.batch, case.channels, *sizes), terms / case.profile.peak() ** 2)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    shape = (case.batch, case.channels, *per_axis(case, EXTENTS))
    # Equal neighbours would hide which of them a kernel took.
    nearest = Data(shape, edit=_nearest.with_telling_edges, expandable=False)
    return {
        "x": nearest if case.mode == "nearest" else Data(shape),
        "size": per_axis(case, _SIZES),
        "mode": case.mode,
        "align_corners": case.align_corners or None,
        "antialias": case.antialias,
    }


@op.choice
def pixels_taken(outputs: Mapping[str, Tensor], x: Tensor, mode: str, **others: object) -> Tensor | None:
    return _nearest.taken(x, outputs["y"]) if mode == "nearest" else None


@op.reference
def interpolate(
    x: Tensor,
    size: Sequence[int],
    mode: str,
    align_corners: bool | None = None,
    antialias: bool = False,
    chosen: Tensor | None = None,
) -> Tensor:
    if mode == "nearest":
        return _nearest.resized(x, size, chosen)
    for axis, length in enumerate(size, 2):
        x = Resampling(x.shape[axis], length, mode, bool(align_corners), antialias).along(x, axis)
    return x


op.rounding(with_one_sum(interpolate))
