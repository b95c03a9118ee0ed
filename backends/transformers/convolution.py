"""The causal convolution of Qwen3-Next and the other hybrid models."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called

from .base import backend, modeling


def _own_code(name: str) -> Any:
    """Without the decorator that hands the call to causal-conv1d where that is installed."""
    called(f"transformers.{name}", composed=True)
    return inspect.unwrap(getattr(modeling("qwen3_next"), name))


@backend.kernel("causal_conv1d", composed=True)
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    lengths, (channels, width) = cu_seqlens.diff().tolist(), weight.shape
    if 0 in lengths:
        raise Unsupported("it takes one sequence at a time, which must have a token")
    activation, outputs, states = "silu" if silu else None, [], []
    firsts = x.new_zeros(len(lengths), channels, width - 1) if initial_state is None else initial_state
    # Through wide copies, or autograd would add up the calls' gradients in 16 bits.
    wide = torch.promote_types(x.dtype, torch.float32)
    shared = [None if each is None else each.to(wide) for each in (weight, bias)]
    for tokens, first in zip(x.T[None].split(lengths, 2), firsts.split(1), strict=True):
        parameters = [None if each is None else each.to(x.dtype) for each in shared]
        state = first.clone()  # updated in place
        y = _own_code("causal_conv1d_update")(tokens, state, *parameters, activation)
        if initial_state is None:
            # Models use this for a first chunk. It gives no state.
            y = _own_code("causal_conv1d_fn")(tokens, *parameters, activation)
        outputs.append(y[0].T)
        states.append(state)
    return torch.cat(outputs), torch.cat(states)


@backend.kernel("causal_conv1d_step", composed=True)
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None, silu: bool
) -> tuple[Tensor, Tensor]:
    # It has no pool: it updates one state for each row, in place.
    rows, real = states[slots.long()], slots != -1
    y = _own_code("causal_conv1d_update")(x[..., None], rows, weight, bias, "silu" if silu else None)
    states[slots[real].long()] = rows[real]
    return y[..., 0], states
