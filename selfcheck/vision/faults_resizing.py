"""Faults in resizing."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, backward_only, gradient_of, misreading, writing, zero_tail
from .._shared.tensors import through
from .._shared.types import Pair
from .kernels import CORRECT
from .resizing import Resizer, interpolate

OP = "interpolate"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, reported = partial(catalogue.fault, OP), partial(plant.reported, OP)
misled, backward_misled = partial(plant.misled, OP), partial(plant.backward_misled, OP)


def in_mode(mode: str, antialias: bool = False) -> Any:
    return lambda case: (case.mode, case.antialias) == (mode, antialias)


def with_steps(**replaced: Any) -> Any:
    """The correct kernel, with some of its resizer's steps replaced."""
    resizer = Resizer()
    vars(resizer).update(replaced)
    return partial(interpolate, resizer=resizer)


def _zeros_outside(pixels: Tensor, weights: Tensor, extent: int, antialias: bool) -> Pair:
    return pixels.clamp(0, extent - 1), weights * ((pixels >= 0) & (pixels < extent))


def _repeated_border(pixels: Tensor, weights: Tensor, extent: int, antialias: bool) -> Pair:
    return pixels.clamp(0, extent - 1), weights / weights.sum(1, keepdim=True)


def _narrow_coordinates(size: int, step: float, from_corner: bool) -> Tensor:
    return stored(Resizer().coordinates(size, step, from_corner), torch.float16)


def _fixed_point(windows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
    return (windows * (weights * 2048).round() / 2048).sum(-1)


def _narrow_sum(windows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
    first, *others = (windows * weights).to(dtype).unbind(-1)
    return sum(others, first).float()


def _inside(size: int, step: float, from_corner: bool) -> Tensor:
    return Resizer().coordinates(size, step, from_corner).relu()


is_nearest = in_mode("nearest")
at_centres = with_steps(nearest=lambda extent, size: (2 * torch.arange(size) + 1) * extent // (2 * size))
fault("nearest samples at the pixels' centres", when=is_nearest)(at_centres)
fault("nearest's backward samples at the centres", when=is_nearest)(backward_only(interpolate, at_centres))
fault("at a boundary, the backward takes the other pixel than the forward", when=is_nearest)(
    backward_only(
        interpolate, with_steps(nearest=lambda extent, size: (torch.arange(size) * extent - 1) // size)
    )
)
fault("nearest takes every factor to be whole", when=lambda case: is_nearest(case) and case.axes == 3)(
    with_steps(nearest=lambda extent, size: torch.arange(size) // max(1, size // extent))
)
fault("nearest multiplies in 32 bits", when=lambda case: is_nearest(case) and case.width > 32768)(
    with_steps(nearest=lambda extent, size: (torch.arange(size) * extent).int().long() // size)
)
fault("coordinates are float16", when=over("width", 256))(with_steps(coordinates=_narrow_coordinates))
fault("weights have 11 bits, as for 8-bit images", dtypes=["float32"])(with_steps(blend=_fixed_point))
fault("the cubic's slope is -0.5", when=in_mode("bicubic"))(with_steps(slope=lambda antialias: -0.5))
fault("with antialias, the slope is -0.75", when=in_mode("bicubic", True))(
    with_steps(slope=lambda antialias: -0.75)
)
fault("the cubic's coordinates stop at 0", when=in_mode("bicubic"))(with_steps(coordinates=_inside))
fault("pixels outside the image are zeros", when=in_mode("bilinear"))(with_steps(at_border=_zeros_outside))
fault("antialias repeats the border", when=in_mode("bilinear", True))(with_steps(at_border=_repeated_border))
fault("antialias narrows the filter where an image grows", when=in_mode("bicubic", True))(
    with_steps(stretch=lambda step: max(step, 0.75))
)
fault(
    "the filter is at most 32 times as wide",
    when=lambda case: case.antialias and case.width > 32 * case.out_width,
)(with_steps(stretch=lambda step: min(max(step, 1.0), 32.0)))
fault(
    "a wide filter's sum is held in 16 bits",
    dtypes=["float16", "bfloat16"],
    when=lambda case: case.antialias and case.width > 64 * case.out_width,
)(with_steps(blend=_narrow_sum))
fault(
    "with align_corners, a single result lies at the centre",
    when=lambda case: case.align_corners and 1 in (case.out_height, case.out_width),
)(with_steps(coordinates=lambda size, step, from_corner: torch.arange(size) * step + 0.5 * (size == 1)))
fault(
    "without align_corners, coordinates lack the half pixel", report=GITHUB + "tensorflow/tfjs/issues/1729"
)(with_steps(coordinates=lambda size, step, from_corner: torch.arange(size) * step))

misled("align_corners is ignored", lambda true: {"align_corners": None}, when=lambda case: case.align_corners)
misled(
    "antialias is ignored unless the height shrinks",
    lambda true: {"antialias": true.size[0] < true.x.shape[2]},
    when=in_mode("bilinear", True),
)
backward_misled(
    "the backward ignores antialias", lambda true: {"antialias": False}, when=lambda case: case.antialias
)
backward_misled("bicubic's backward is bilinear", lambda true: {"mode": "bilinear"}, when=in_mode("bicubic"))

reported(
    "at an unchanged size, bicubic copies with its axes swapped",
    "pytorch/pytorch/issues/22312",
    when=lambda case: (
        case.mode == "bicubic" and (case.height, case.width) == (case.out_height, case.out_width)
    ),
)(writing(interpolate, lambda y: y.reshape(y.mT.shape).mT))
reported(
    "nearest writes a channels-last result as if it were contiguous",
    "pytorch/pytorch/pull/54744",
    when=lambda case: is_nearest(case) and case.layouts.get("x") == "channels_last",
)(writing(interpolate, lambda y: y.reshape(y.movedim(1, -1).shape).movedim(-1, 1)))
# Modelled: the gradient comes back short.
reported(
    "with align_corners, the backward's window is too narrow for a large factor",
    "flagos-ai/FlagGems/issues/5218",
    when=lambda case: case.align_corners and case.out_width > 2 * case.width**2 > 2,
)(gradient_of(interpolate, "x", lambda dx: dx * 0.9))

fault(
    "in channels-last memory, the last part-filled vector of channels stays zero",
    when=lambda case: case.layouts.get("x") == "channels_last" and over("channels", 16, 16)(case),
)(writing(interpolate, partial(zero_tail, 1, 16)))
fault("bicubic is clamped to the input's range", when=in_mode("bicubic"))(
    lambda x, **options: writing(interpolate, lambda y: y.clamp(x.min(), x.max()) if len(x) else y)(
        x=x, **options
    )
)

common.grid_ends(OP, "out_width", -1, 65535)
common.grid_ends(OP, "out_height", 2, 1024)
common.gradient_tail_unwritten(OP, "x", "width", -1, 1024)
common.operand_through_float16(OP, "x")
common.stale_options(OP, "x", "align_corners")
common.stale_options(OP, "x", "mode")
common.uncleared_gradient(OP, "x")
fault("float64 passes through float32", dtypes=["float64"])(
    misreading(interpolate, "x", through(torch.float32))
)
