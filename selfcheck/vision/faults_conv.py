"""Faults in convolutions."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import (
    Planter,
    backward_only,
    gradient_of,
    is_short,
    misreading,
    unwritten_from,
    with_values,
    writing,
    zero_tail,
)
from .._shared.types import HALVES
from ..reduced.kernels import cut_to_tf32, with_narrow_factors
from .kernels import CORRECT, Axes, conv, padded, with_bias
from .transforms import winograd

OP = "conv"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, reported = partial(catalogue.fault, OP), partial(plant.reported, OP)
misled, backward_misled = partial(plant.misled, OP), partial(plant.backward_misled, OP)


def is_depthwise(case: Any) -> bool:
    return bool(case.groups > 1 and case.in_per_group == 1)


def has_layout(case: Any, operand: str, layout: str = "channels_last") -> bool:
    return bool(case.layouts.get(operand, "contiguous") == layout)


def _flipped(true: Any) -> dict[str, Tensor]:
    return {"weight": true.weight.flip(-1)}


def _padded_with(mode: str, true: Any) -> dict[str, Any]:
    return {
        "x": padded(true.x.float(), true.padding, mode).to(true.x.dtype),
        "padding": (0,) * len(true.padding),
    }


def _as_if_channels_last(x: Tensor) -> Tensor:
    return x.reshape(len(x), *x.shape[2:], x.shape[1]).movedim(-1, 1)


def _without_gaps(x: Tensor) -> Tensor:
    dense = torch.empty(x.movedim(1, -1).shape, device="meta").movedim(-1, 1)
    return x.as_strided(x.shape, dense.stride()).clone()


misled("the taps are flipped", _flipped)
backward_misled("the backward flips the taps of a volume", _flipped, when=lambda case: case.axes == 3)
misled("the padding repeats the border", partial(_padded_with, "replicate"), when=over("batch", 0))
misled(
    "groups take every n-th channel",
    lambda true: {"x": true.x.unflatten(1, (-1, true.groups)).transpose(1, 2).flatten(1, 2)},
    when=over("groups", 1),
)
misled(
    "with a multiplier, depthwise filters take the channels in turn",
    lambda true: {
        "x": torch.cat([true.x] * (len(true.weight) // true.groups), 1),
        "groups": len(true.weight),
    },
    when=is_depthwise,
)
misled(
    "every group adds the first group's bias",
    lambda true: {"bias": true.bias[: len(true.bias) // true.groups].repeat(true.groups)},
    when=lambda case: case.bias and case.groups > 1,
)
misled(
    "without gradients, the path for one tap drops the bias",
    lambda true: {} if true.x.requires_grad else {"bias": None},
    when=lambda case: case.bias and case.kernel_h == case.kernel_w == 1,
)
misled(
    "the axes' dilations are swapped",
    lambda true: {"dilation": true.dilation[::-1], "padding": true.padding[::-1]},
    when=lambda case: (
        case.axes == 2 and case.dilation_h == case.padding_h != case.dilation_w == case.padding_w
    ),
)


@fault("the bias is left out where a window holds only padding", when=lambda case: case.bias)
def bias_only_near_pixels(x: Tensor, weight: Tensor, bias: Tensor, **geometry: Any) -> Tensor:
    reached = conv(torch.ones_like(x), torch.ones_like(weight), bias=None, **geometry) > 0
    return conv(x, weight, bias=bias, **geometry) * reached


@fault("the right padding reads the next row", when=lambda case: case.axes == 2 and case.padding_w == 1)
def wrapping_rows(x: Tensor, padding: Axes, **others: Any) -> Tensor:
    wrapped = torch.cat([F.pad(x, (1, 0)), F.pad(x[..., 1:, :1], (0, 0, 0, 1))], -1)
    return conv(wrapped, padding=(padding[0], 0), **others)


@fault("a pixel that no window reads gets no gradient written", when=over("stride_w", 1))
def unread_pixels(x: Tensor, **others: Any) -> Any:
    return gradient_of(conv, "x", lambda dx: dx.where(dx != 0, torch.empty_like(dx)))(x=x, **others)


@fault("sums are held in 16 bits", dtypes=HALVES, when=lambda case: case.in_per_group > 1000)
def narrow_sums(x: Tensor, weight: Tensor, bias: Tensor | None, **geometry: Any) -> Tensor:
    parts = [
        conv(a, b, bias=None, **geometry) for a, b in zip(x.split(8, 1), weight.split(8, 1), strict=True)
    ]
    return with_bias(sum(parts[1:], parts[0]), bias)


@fault("Winograd's transformed values are stored in 16 bits", dtypes=HALVES)
def narrow_winograd(x: Tensor, **others: Any) -> Tensor:
    return winograd(x, tile=4, store=partial(stored, dtype=x.dtype), **others)


reported("Winograd's products run in TF32", "ml-explore/mlx/pull/4242", dtypes=["float32"])(
    partial(winograd, tile=6, store=lambda values: with_values(values, cut_to_tf32))
)
reported(
    "a slice of channels-last memory is read as dense",
    "pytorch/pytorch/issues/180984",
    when=lambda case: has_layout(case, "x", "channels_last_padded"),
)(misreading(conv, "x", _without_gaps))
reported(
    "with one input channel, channels-last weights set the result's format",
    "pytorch/pytorch/issues/82060",
    when=lambda case: (
        case.groups * case.in_per_group == 1
        and has_layout(case, "weight")
        and has_layout(case, "x", "contiguous")
    ),
)(writing(conv, _as_if_channels_last))
# Modelled: these reports give their triggers, and not their causes.
reported(
    "a tall depthwise kernel is right only on the first image",
    "pytorch/pytorch/issues/188335",
    dtypes=["float32"],
    when=lambda case: is_depthwise(case) and case.kernel_h == case.height >= 256,
)(misreading(conv, "x", lambda x: x[:1].expand_as(x)))
reported(
    "a long grouped kernel loses taps",
    "modular/modular/issues/6129",
    when=lambda case: case.groups > 1 and case.in_per_group > 1 and case.kernel_w >= 128,
)(misreading(conv, "weight", partial(unwritten_from, -1, 127)))
reported(
    "a volume's last part-filled block of 32 images is wrong",
    "NervanaSystems/neon/issues/361",
    when=lambda case: case.axes == 3 and over("batch", 32, 32)(case),
)(writing(conv, partial(zero_tail, 0, 32)))

fault(
    "in channels-last memory, a group's last part-filled vector is not read",
    when=lambda case: has_layout(case, "x") and case.groups > 1 and over("in_per_group", 4, 4)(case),
)(misreading(conv, "weight", partial(zero_tail, 1, 4)))
fault(
    "with a stride and a dilation, a depthwise gradient is one pixel late",
    when=lambda case: is_depthwise(case) and case.stride_w > 1 and case.dilation_w > 1,
)(gradient_of(conv, "x", lambda dx: dx.roll(1, -1)))
fault(
    "grad weight of a volume is written channels-first",
    when=lambda case: case.axes == 3 and has_layout(case, "weight"),
)(gradient_of(conv, "weight", _as_if_channels_last))
fault("the result is 2% too large", when=is_short)(writing(conv, lambda y: y * 1.02))

in_float32 = partial(fault, dtypes=["float32"], when=is_short)
in_tf32 = with_narrow_factors(conv, cut_to_tf32)
in_float32("products run in TF32")(in_tf32)
in_float32("the backward's products run in TF32")(backward_only(conv, in_tf32))
in_float32("declares TF32, but its factors are bfloat16", reduced=["tf32"])(
    with_narrow_factors(conv, partial(stored, dtype=torch.bfloat16))
)
fault("integers pass through float32", dtypes=["int64", "int32"])(conv)
for name in ("int8", "uint8"):
    fault(f"{name} loses its lowest bit", dtypes=[name])(misreading(conv, "x", lambda x: x >> 1 << 1))
fault("float64 passes through float32", dtypes=["float64"])(conv)

common.grid_ends(OP, "batch", 0, 65535)
common.grid_ends(OP, "out_per_group", 1, 65536)
common.grid_ends(OP, "width", -1, 65536)
common.tail_unread(OP, "x", "in_per_group", 1, 1024)
common.gradient_tail_unwritten(OP, "weight", "out_per_group", 0, 128)
common.gradient_tail_unwritten(OP, "x", "height", 2, 1024)
common.operand_through_float16(OP, "x")
common.stale_options(OP, "x", "bias")
common.uncleared_gradient(OP, "weight")
