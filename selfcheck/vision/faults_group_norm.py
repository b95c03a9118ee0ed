"""Faults in group norms."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic, stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import Planter, backward_only, gradient_of, is_short, writing
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, group_norm

OP = "group_norm"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, reported = partial(catalogue.fault, OP), partial(plant.reported, OP)
misled, backward_misled = partial(plant.misled, OP), partial(plant.backward_misled, OP)


def is_channels_last(case: Any) -> bool:
    return bool(case.layouts.get("x") == "channels_last")


class OnePass(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        mean = x.mean(-1, keepdim=True)
        return mean, (x.square().mean(-1, keepdim=True) - mean.square()).relu()


class Unbiased(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        mean, variance = super().moments(x)
        return mean, variance * (x.shape[-1] / max(1, x.shape[-1] - 1))


class PaddedTiles(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        return super().moments(F.pad(x, (0, -x.shape[-1] % 32)))


class UnmergedChunks(Arithmetic):
    """The differences between the chunks' means are left out of the variance."""

    def moments(self, x: Tensor) -> Pair:
        squares = sum((chunk - chunk.mean(-1, keepdim=True)).square().sum(-1) for chunk in x.split(1024, -1))
        return x.mean(-1, keepdim=True), torch.as_tensor(squares)[..., None] / x.shape[-1]


class HalfSquares(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        mean = x.mean(-1, keepdim=True)
        return mean, stored((x - mean).square(), torch.float16).mean(-1, keepdim=True)


class HalfCount(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        share = x.shape[-1] / torch.tensor(float(x.shape[-1])).half().float()
        mean, variance = super().moments(x)
        return mean * share, variance * share


class NarrowMean(Arithmetic):
    def moments(self, x: Tensor) -> Pair:
        mean, variance = super().moments(x)
        return stored(mean, torch.bfloat16), variance


def with_ops(ops: Arithmetic) -> Any:
    return partial(group_norm, ops=ops)


fault("the variance is E[x²] - E[x]²", dtypes=["float32", "float16"], when=is_channels_last)(
    with_ops(OnePass())
)
fault("the variance divides by n - 1")(with_ops(Unbiased()))
fault("chunks' variances are merged without their means", when=over("width", 1024))(
    with_ops(UnmergedChunks())
)
fault("squares are kept in float16", dtypes=HALVES, when=is_short)(with_ops(HalfSquares()))
fault("the count is a float16", when=over("width", 65504))(with_ops(HalfCount()))
fault("the saved mean is bfloat16", when=is_short)(backward_only(group_norm, with_ops(NarrowMean())))
reported("the statistics take in a tile's padding", "tenstorrent/tt-metal/issues/50682")(
    with_ops(PaddedTiles())
)

misled("eps is always 1e-5", lambda true: {"eps": 1e-5})
misled("eps is always 1e-6 in channels-last memory", lambda true: {"eps": 1e-6}, when=is_channels_last)
misled("each channel is its own group", lambda true: {"groups": len(true.weight)})
misled(
    "the weight is read by group",
    lambda true: {"weight": true.weight[torch.arange(len(true.weight)) * true.groups // len(true.weight)]},
)
backward_misled("the backward takes all channels as one group", lambda true: {"groups": 1})


def _interleaved(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    order = torch.arange(len(weight)).view(-1, groups).T.flatten()
    return group_norm(x[:, order], groups, weight[order], bias[order], eps)[:, order.argsort()]


fault("in channels-last memory, a channel's group is its index modulo groups", when=is_channels_last)(
    _interleaved
)


@reported(
    "grad weight takes a channel's group to be its index modulo groups", "tenstorrent/tt-metal/pull/56202"
)
def weight_gradient_of_other_groups(x: Tensor, weight: Tensor, bias: Tensor, **options: Any) -> Tensor:
    wrong = _interleaved(x.detach(), weight=weight, bias=bias.detach(), **options)
    return group_norm(x, weight=weight.detach(), bias=bias, **options) + (wrong - wrong.detach())


@reported(
    "the backward takes a channel to be one row of pixels",
    "linkedin/Liger-Kernel/pull/1376",
    when=lambda case: case.axes > 1 and case.height > 1,
)
def one_row_in_backward(x: Tensor, weight: Tensor, bias: Tensor, **options: Any) -> Tensor:
    # Modelled: the report's kernel goes on to raise.
    frozen = group_norm(x, weight=weight.detach(), bias=bias.detach(), **options)
    return torch.cat([group_norm(x, weight=weight, bias=bias, **options)[:, :, :1], frozen[:, :, 1:]], 2)


fault("with no images, grad weight is left unwritten", when=lambda case: case.batch == 0)(
    gradient_of(group_norm, "weight", torch.empty_like)
)
fault("the result is 2% too large", when=is_short)(writing(group_norm, lambda y: y * 1.02))

common.grid_ends(OP, "batch", 0, 16384)
common.grid_ends(OP, "groups", 1, 1024)
common.tail_unread(OP, "x", "width", -1, 4096)
common.gradient_tail_unwritten(OP, "bias", "per_group", 0, 256)
common.operand_through_float16(OP, "x")
common.stale_options(OP, "x", "eps")
common.uncleared_gradient(OP, "weight")
fault("float64 passes through float32", dtypes=["float64"])(group_norm)
