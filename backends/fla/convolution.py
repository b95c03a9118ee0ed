"""The causal convolution and its step. fla's states hold one more input, the oldest, which it never reads."""

from __future__ import annotations

import math

import torch.nn.functional as F
from torch import Tensor

from .._shared import triton_setup
from .base import DTYPES, backend

# The tiles of the first configurations, which the interpreter runs.
_TOKENS, _CHANNELS, _STEP_CHANNELS = 64, 16, 8


@backend.kernel("causal_conv1d", dtypes=DTYPES, calls="fla.modules.causal_conv1d.causal_conv1d")
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    from fla.modules.causal_conv1d import causal_conv1d

    channels, width = weight.shape
    tiles = sum(math.ceil(length / _TOKENS) for length in cu_seqlens.diff().tolist())
    # Each tap takes as long as a small program.
    triton_setup.limit_grid(tiles * math.ceil(channels / _CHANNELS) * width, x.numel(), most_programs=32)
    y, final_state = causal_conv1d(
        x[None],
        weight,
        bias,
        initial_state=None if initial_state is None else F.pad(initial_state, (1, 0)),
        output_final_state=True,
        activation="silu" if silu else None,
        cu_seqlens=cu_seqlens,
    )
    return y[0], final_state[..., 1:]


@backend.kernel("causal_conv1d_step", dtypes=DTYPES, calls="fla.modules.causal_conv1d.causal_conv1d_update")
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None, silu: bool
) -> tuple[Tensor, Tensor]:
    from fla.modules.causal_conv1d import causal_conv1d_update

    triton_setup.limit_grid(len(x) * math.ceil(len(weight) / _STEP_CHANNELS), x.numel(), most_programs=32)
    # It has no pool: it updates one state for each row.
    rows, real = F.pad(states[slots.long()], (1, 0)), slots != -1
    y, rows = causal_conv1d_update(x, rows, weight=weight, bias=bias, activation="silu" if silu else None)
    states[slots[real].long()] = rows[real][..., 1:]
    return y, states
