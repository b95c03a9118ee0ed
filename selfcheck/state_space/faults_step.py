"""Faults of the single step, in how it treats the pool of states."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults
from .._shared.planting import Planter
from .._shared.types import Pair
from .kernels import CORRECT
from .recurrent import ssm_step
from .steps import Style

OP = "ssm_step"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault, misled = partial(catalogue.fault, OP), partial(plant.misled, OP)


def has_padding(case: Any) -> bool:
    return bool(case.padding != "none")


class NarrowDecay(Style):
    def exp(self, x: Tensor) -> Tensor:
        return stored(x.exp(), torch.bfloat16)


misled("row i uses slot i", lambda true: {"slots": torch.arange(len(true.slots))})
misled("slot -1 is the last state", lambda true: {"slots": true.slots % len(true.states)}, when=has_padding)
misled("slot -1 is clamped to 0", lambda true: {"slots": true.slots.clamp_min(0)}, when=has_padding)
misled("slot 0 counts as padding", lambda true: {"slots": true.slots.where(true.slots > 0, -1)})
misled(
    "the first padding row ends the batch",
    lambda true: {"slots": true.slots.where((true.slots < 0).cumsum(0) == 0, -1)},
    when=has_padding,
)
misled(
    "slots are kept in 8 bits", lambda true: {"slots": true.slots % 256}, when=lambda case: case.batch > 256
)
misled(
    "a square state is read transposed",
    lambda true: {"states": true.states.mT},
    when=lambda case: case.head_dim == case.state_dim,
)
fault("the decay is rounded to bfloat16")(partial(ssm_step, style=NarrowDecay()))


@fault("the new state is not stored")
def not_storing(**arguments: Any) -> Pair:
    return ssm_step(**arguments)[0], arguments["states"]


@fault("y is read from the state before the token's update")
def reading_early(**arguments: Any) -> Pair:
    return ssm_step(**{**arguments, "b": arguments["b"] * 0})[0], ssm_step(**arguments)[1]


@fault("the new state is stored through bfloat16")
def narrow_state(**arguments: Any) -> Pair:
    y, states = ssm_step(**arguments)
    return y, states.where(states == arguments["states"], stored(states, torch.bfloat16))


@fault("unused states are cleared")
def clearing_unused(**arguments: Any) -> Pair:
    y, states = ssm_step(**arguments)
    return y, states.where(states != arguments["states"], 0)


@fault("states are gathered by a product with a one-hot matrix", when=lambda case: case.unused_nan)
def gathering_by_product(**arguments: Any) -> Pair:
    y, states = ssm_step(**arguments)
    return y + (0 * arguments["states"]).sum((0, 3)).to(y.dtype), states


@fault("a right copy is returned, and the pool is advanced twice")
def advancing_twice(**arguments: Any) -> Pair:
    y, states = ssm_step(**arguments)
    arguments["states"].copy_(ssm_step(**{**arguments, "states": states})[1])
    return y, states


common.grid_ends(OP, "batch", 0, 512)
common.grid_ends(OP, "head_dim", 2, 128)
common.grid_ends(OP, "heads", 1, 128)
common.tail_unread(OP, "b", "state_dim", -1, 64)
common.own_path_is_short(OP, "head_dim", 64)
