"""Faults in the gated norm."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic
from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Planter, gradient_of, is_short, misreading, writing
from .._shared.types import HALVES
from .kernels import CORRECT, gated_rms_norm

OP = "gated_rms_norm"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP)
misled, backward_misled = partial(plant.misled, OP), partial(plant.backward_misled, OP)


def is_grouped(case: Any) -> bool:
    return case.group_size not in (None, case.hidden)


class PaddedGroup(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        width = x.shape[-1]
        return super().sum(x, axis) * (width / (1 << (width - 1).bit_length()) if axis == -1 else 1)


class HalfSquares(Arithmetic):
    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        return super().sum(x.half().float() if axis == -1 else x, axis)


class OverflowingSigmoid(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return x.exp() / (1 + x.exp())


class HardSigmoid(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


misled("the gate always follows the norm", lambda true: {"gate_first": False})
misled("the gate always precedes the norm", lambda true: {"gate_first": True})
misled("with groups, the gate always precedes the norm", lambda true: {"gate_first": True}, when=is_grouped)
backward_misled("the backward takes the gate to follow the norm", lambda true: {"gate_first": False})
misled("eps is always 1e-6", lambda true: {"eps": 1e-6})
misled(
    "eps is added to the sum of squares",
    lambda true: {"eps": true.eps / (true.group_size or len(true.weight))},
)
misled(
    "the mean is over the whole row",
    lambda true: {"group_size": None},
    when=is_grouped,
    report=GITHUB + "huggingface/transformers/pull/35943",
)
backward_misled(
    "the backward's mean is over the whole row",
    lambda true: {"group_size": None},
    when=is_grouped,
    report=GITHUB + "state-spaces/mamba/pull/547",
)
misled(
    "groups are half as wide",
    lambda true: {"group_size": true.group_size // 2},
    when=lambda case: is_grouped(case) and case.group_size % 2 == 0,
    report=GITHUB + "state-spaces/mamba/pull/951",
)
misled(
    "every group reads the first group's weights",
    lambda true: {"weight": true.weight[: true.group_size].repeat(len(true.weight) // true.group_size)},
    when=is_grouped,
)
misled("the gain is 1 + weight", lambda true: {"weight": true.weight + 1})
misled("x and the gate are swapped", lambda true: {"x": true.gate, "gate": true.x})

fault("the mean is over the group padded to a power of two", when=is_grouped)(
    partial(gated_rms_norm, ops=PaddedGroup())
)
fault("squares are kept in float16", dtypes=HALVES, when=is_short)(partial(gated_rms_norm, ops=HalfSquares()))
fault("the sigmoid is inf / inf for large gates")(partial(gated_rms_norm, ops=OverflowingSigmoid()))
fault("the sigmoid is piecewise linear")(partial(gated_rms_norm, ops=HardSigmoid()))
fault("gates are clamped to ±20")(misreading(gated_rms_norm, "gate", lambda gate: gate.clamp(-20, 20)))
fault("the result is 2% too large", when=is_short)(writing(gated_rms_norm, lambda y: y * 1.02))
fault("the result passes through bfloat16", dtypes=["float32", "float16"], when=lambda case: case.seq > 32)(
    writing(gated_rms_norm, lambda y: y.bfloat16().to(y.dtype))
)
fault("grad gate is 2% too large", when=is_short)(gradient_of(gated_rms_norm, "gate", lambda dg: dg * 1.02))


@fault("the slope of silu is taken to be the sigmoid")
def with_sigmoid_slope(gate: Tensor, **arguments: Any) -> Any:
    wide = gate.detach().float()
    slope = 1 + wide * torch.sigmoid(-wide)
    return gradient_of(gated_rms_norm, "gate", lambda dg: dg / slope)(gate=gate, **arguments)


common.grid_ends(OP, "seq", 1, 4096)
common.grid_ends(OP, "hidden", -1, 8192)
common.tail_unread(OP, "gate", "hidden", -1, 1024)
common.gradient_tail_unwritten(OP, "gate", "hidden", -1, 256)
common.own_path_is_short(OP, "hidden", 128)
common.operand_through_float16(OP, "x")
common.gradient_through_float16(OP, "gate")
common.stale_options(OP, "x", "gate_first")
common.stale_options(OP, "x", "group_size")
common.uncleared_gradient(OP, "weight")
