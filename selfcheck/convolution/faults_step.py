"""Faults of a causal convolution's step in its pool of states."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import Planter
from .._shared.types import Pair
from .kernels import CORRECT, causal_conv1d_step

OP = "causal_conv1d_step"
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP)


def _wrong_slots(name: str, change: Callable[[Tensor, int], Tensor], **declared: Any) -> None:
    """`change(slots, size of the pool)` gives the slots that the kernel uses."""
    plant.misled(OP, name, lambda true: {"slots": change(true.slots, len(true.states))}, **declared)


def _wrong_update(name: str, update: Callable[[Tensor, Tensor, Tensor], Tensor], **declared: Any) -> None:
    """`update(state, x, y)` gives the new states of the real rows. x and y are [rows,C,1]."""

    @fault(name, **declared)
    def kernel(x: Tensor, states: Tensor, slots: Tensor, **others: Any) -> Pair:
        y, _ = causal_conv1d_step(x=x, states=states.clone(), slots=slots, **others)
        real = slots >= 0
        used = slots[real].long()
        states[used] = update(states[used], x[real, :, None], y[real, :, None])
        return y, states


_wrong_slots("slot -1 wraps round", lambda slots, size: slots % size)
_wrong_slots("slot -1 is written to slot 0", lambda slots, size: slots.clamp_min(0))
_wrong_slots("slot 0 is taken for padding", lambda slots, size: slots.where(slots > 0, -1))
_wrong_slots("the last slot is out of range", lambda slots, size: slots.where(slots < size - 1, -1))
_wrong_slots(
    "slots past the batch's size are skipped", lambda slots, size: slots.where(slots < len(slots), -1)
)
_wrong_slots("a row's number is its slot", lambda slots, size: torch.arange(len(slots)).where(slots >= 0, -1))
_wrong_slots(
    "the first padding row ends the batch", lambda slots, size: slots.where(slots.cummin(0)[0] >= 0, -1)
)
_wrong_slots("slots are held in 16 bits", lambda slots, size: slots.short().int(), when=over("batch", 32768))

_wrong_update("the state stays as it was", lambda state, x, y: state)
_wrong_update("the state is not shifted", lambda state, x, y: torch.cat([state[..., :-1], x], -1))
_wrong_update("the state takes y for x", lambda state, x, y: torch.cat([state[..., 1:], y], -1))
_wrong_update("the shift runs backward and smears x", lambda state, x, y: x.expand_as(state))


@fault("y is computed from the updated state")
def _updates_first(states: Tensor, **others: Any) -> Pair:
    causal_conv1d_step(states=states, **others)
    return causal_conv1d_step(states=states.clone(), **others)[0], states


@fault("states are gathered by a product with one-hot rows", when=lambda case: case.unused_nan)
def _one_hot_gather(states: Tensor, **others: Any) -> Pair:
    leak = (states * 0).sum((0, 2))
    y, states = causal_conv1d_step(states=states, **others)
    return y + leak, states


@plant.reported(
    OP,
    "states are taken to lie back to back",
    "NVIDIA/TensorRT-LLM/pull/12442",
    when=lambda case: case.layouts,
)
def _dense_pool(states: Tensor, **others: Any) -> Pair:
    step = min(states.stride(0), math.prod(states.shape[1:]))
    y, _ = causal_conv1d_step(states=states.as_strided(states.shape, (step, *states.stride()[1:])), **others)
    return y, states


@fault("a strided pool is copied, and the update is lost", when=lambda case: "states" in case.layouts)
def _update_lost(states: Tensor, **others: Any) -> Pair:
    return causal_conv1d_step(states=states.contiguous(), **others)[0], states


common.grid_ends(OP, "batch", 0, 1024)
