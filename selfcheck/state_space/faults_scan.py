"""Faults of the scan: at the edges of chunks and sequences, in precision, and in the backward."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, gradient_of, misreading, with_gradient, with_values
from .._shared.types import HALVES, Pair
from .chunked import Chunked, chunked_scan
from .kernels import CORRECT
from .triggers import WIDEST_LIMITS, has_exact_steps, is_layer

OP = "ssm_scan"
FLOATS = ("float32", *HALVES)
catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
fault = partial(catalogue.fault, OP, dtypes=WIDEST_LIMITS)
misled = partial(plant.misled, OP, dtypes=WIDEST_LIMITS)


def in_style(name: str, style: Chunked, **declared: Any) -> None:
    fault(name, **declared)(partial(chunked_scan, style=style))


def has_states(case: Any) -> bool:
    return bool(case.initial_state)


def has_several_states(case: Any) -> bool:
    return has_states(case) and case.sequences > 1 and is_layer(case)


def keeps_states(case: Any) -> bool:
    return has_states(case) and bool(case.decay == "none")


def forgets_at_once(case: Any) -> bool:
    return bool(case.decay == "strong")


class DroppedState(Chunked):
    def handed_on(self, state: Tensor, index: int) -> Tensor:
        return state * (index == 0)


class DroppedLate(Chunked):
    def handed_on(self, state: Tensor, index: int) -> Tensor:
        return state * (index * self.chunk != 2048)


class OneChunkBack(Chunked):
    def carried(self, state: Tensor, decay: Tensor, index: int) -> Tensor:
        return state * decay * (index == 0)


class Undecayed(Chunked):
    def carried(self, state: Tensor, decay: Tensor, index: int) -> Tensor:
        return state


class CutGradient(Chunked):
    def handed_on(self, state: Tensor, index: int) -> Tensor:
        return state.detach() if index else state


class NarrowCarry(Chunked):
    def carried(self, state: Tensor, decay: Tensor, index: int) -> Tensor:
        return stored(state * decay, torch.bfloat16)


class NarrowSums(Chunked):
    def running_sum(self, log_decay: Tensor, dtype: torch.dtype) -> Tensor:
        return stored(super().running_sum(log_decay, dtype), dtype)


class FactoredDecay(Chunked):
    def between(self, total: Tensor) -> Tensor:
        return (total.exp() * (-total.mT).exp()).tril()


class MaskedLate(Chunked):
    """Its forward is right. Its backward multiplies an infinite exp by zero."""

    def between(self, total: Tensor) -> Tensor:
        return (total - total.mT).exp().tril()


class FlooredDecay(Chunked):
    def running_sum(self, log_decay: Tensor, dtype: torch.dtype) -> Tensor:
        return super().running_sum(log_decay, dtype).clamp_min(-80)


class NoDecayGradient(Chunked):
    def running_sum(self, log_decay: Tensor, dtype: torch.dtype) -> Tensor:
        return with_gradient(super().running_sum(log_decay, dtype), torch.zeros_like)


class NoSoftplusSlope(Chunked):
    def softplus(self, x: Tensor) -> Tensor:
        return with_values(x, super().softplus)


in_style("the state is dropped between chunks", DroppedState(), when=over("seq", 64), dtypes=FLOATS)
in_style("the state is dropped between chunks of 256", DroppedState(chunk=256), when=over("seq", 256))
in_style("the state is dropped at token 2048", DroppedLate(), when=over("seq", 2048))
in_style(
    "a chunk's state reaches only the next chunk",
    OneChunkBack(),
    when=over("seq", 128),
    report=GITHUB + "huggingface/transformers/pull/47250",
)
in_style("the state does not decay across a chunk", Undecayed(), when=over("seq", 64))
in_style("the state is carried in bfloat16", NarrowCarry(), when=keeps_states, dtypes=FLOATS)
in_style("the decay's running sum is stored in 16 bits", NarrowSums(), when=over("seq", 64), dtypes=HALVES)
in_style("decays are exp(sum) · exp(-sum)", FactoredDecay(chunk=16), when=forgets_at_once)
in_style("the decay's running sum stops at -80", FlooredDecay(), when=forgets_at_once)
in_style(
    "the future is masked after exp",
    MaskedLate(),
    when=forgets_at_once,
    report=GITHUB + "state-spaces/mamba/issues/558",
)
in_style("no gradient passes between chunks", CutGradient(), when=over("seq", 64))
in_style("no gradient passes through the decay", NoDecayGradient(), when=is_layer)
in_style("the backward leaves out softplus's slope", NoSoftplusSlope(), when=is_layer)

misled("the initial state is ignored", lambda true: {"initial_state": None}, when=has_several_states)
misled(
    "every sequence starts from the first initial state",
    lambda true: {"initial_state": true.initial_state[:1].expand_as(true.initial_state)},
    when=has_several_states,
)
misled(
    "a square initial state is read transposed",
    lambda true: {"initial_state": true.initial_state.mT},
    when=lambda case: has_states(case) and case.head_dim == case.state_dim,
)
misled(
    "past 128 channels, an initial state is not read",
    lambda true: {"initial_state": true.initial_state * (torch.arange(true.b.shape[2]) < 128)},
    when=lambda case: has_states(case) and case.sequences > 1 and case.state_dim > 128,
)
fault("the initial state passes through bfloat16", when=keeps_states)(
    misreading(chunked_scan, "initial_state", lambda state: stored(state, torch.bfloat16))
)


def _log_decays(true: Any) -> Tensor:
    log_decays: Tensor = Chunked().step_sizes(true.dt, true.dt_bias, true.softplus) * true.a
    return log_decays


def _decayed_from_chunk_start(true: Any) -> dict[str, Tensor]:
    before = [_log_decays(true)[start - start % 64 : start].sum(0) for start in true.cu_seqlens[:-1].tolist()]
    return {"initial_state": true.initial_state * torch.stack(before).exp()[..., None, None]}


misled(
    "an initial state decays from the start of the chunk that its sequence begins in",
    _decayed_from_chunk_start,
    when=has_several_states,
    report=GITHUB + "vllm-project/vllm/pull/23279",
)


@fault(
    "a sequence starts from the one before it", when=lambda case: case.sequences > 1 and not has_states(case)
)
def leaking(**arguments: Any) -> Pair:
    final_state = chunked_scan(**arguments)[1]
    handed_on = torch.cat([torch.zeros_like(final_state[:1]), final_state[:-1]])
    return chunked_scan(**{**arguments, "initial_state": handed_on})


@fault("an empty sequence ends with zeros", when=lambda case: has_states(case) and case.lengths == "empty")
def clearing_empty(**arguments: Any) -> Pair:
    y, final_state = chunked_scan(**arguments)
    return y, final_state * (arguments["cu_seqlens"].diff() > 0)[:, None, None, None]


@fault("the final state is that of the last whole chunk", when=over("seq", 64, 64))
def ending_early(**arguments: Any) -> Pair:
    bounds = pairwise(arguments["cu_seqlens"].tolist())
    whole = torch.cat([torch.arange(end - start) < (end - start) // 64 * 64 for start, end in bounds])
    step = Chunked().step_sizes(arguments["dt"], arguments["dt_bias"], arguments["softplus"])
    cut = {"dt": step * whole[:, None], "dt_bias": None, "softplus": False}
    return chunked_scan(**arguments)[0], chunked_scan(**{**arguments, **cut})[1]


def _with_padding_decay(arguments: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
    """The results, and the decay over the last chunk's padding if dt is 0 there."""
    step = Chunked().step_sizes(torch.zeros_like(arguments["a"]), arguments["dt_bias"], arguments["softplus"])
    padding = -arguments["cu_seqlens"].diff()[:, None] % 64
    return *chunked_scan(**arguments), (padding * step * arguments["a"]).detach().exp()[..., None, None]


@fault("padding tokens get softplus's step", when=is_layer)
def decaying_padding(**arguments: Any) -> Pair:
    y, final_state, decay = _with_padding_decay(arguments)
    return y, final_state * decay


@plant.reported(
    OP,
    "in the backward, padding tokens get softplus's step",
    "state-spaces/mamba/issues/368",
    when=lambda case: is_layer(case) and case.final_state_grad,
    dtypes=WIDEST_LIMITS,
)
def decaying_padding_gradient(**arguments: Any) -> Pair:
    y, final_state, decay = _with_padding_decay(arguments)
    return y, with_gradient(final_state, lambda upstream: upstream * decay)


@fault("the final state's gradient is ignored", when=lambda case: is_layer(case) and case.final_state_grad)
def ignoring_final_gradient(**arguments: Any) -> Pair:
    y, final_state = chunked_scan(**arguments)
    return y, with_gradient(final_state, torch.zeros_like)


@fault("the final state passes through bfloat16", when=keeps_states)
def narrow_final_state(**arguments: Any) -> Pair:
    y, final_state = chunked_scan(**arguments)
    return y, with_values(final_state, lambda state: stored(state, torch.bfloat16))


def _plant_gradient_error(operand: str, percent: int, when: Callable[[Any], bool]) -> None:
    fault(f"grad {operand} is {percent}% too large", when=when)(
        gradient_of(chunked_scan, operand, lambda gradient: gradient * (1 + percent / 100))
    )


for operand in ("x", "dt", "b", "c", "initial_state"):
    _plant_gradient_error(operand, 2, lambda case: has_exact_steps(case) and keeps_states(case))
# These have one element for each head, and so no average to show a small error.
for operand in ("a", "d", "dt_bias"):
    _plant_gradient_error(operand, 10, is_layer)

common.grid_ends(OP, "seq", 0, 256)
common.gradient_through_float16(OP, "x")
common.uncleared_gradient(OP, "a")
