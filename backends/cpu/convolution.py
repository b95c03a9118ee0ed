"""The causal convolution of recurrent layers, and its step."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import backend, refuse_graphs

_CALLS = "torch.nn.functional.conv1d"


def _depthwise(x: Tensor, weight: Tensor, bias: Tensor | None, silu: bool) -> Tensor:
    y = F.conv1d(x, weight[:, None], bias, groups=len(weight))
    return F.silu(y) if silu else y


@backend.kernel("causal_conv1d", calls=_CALLS, composed=True)
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    refuse_graphs(x)
    lengths, (channels, width) = cu_seqlens.diff().tolist(), weight.shape
    if initial_state is None:
        initial_state = x.new_zeros(len(lengths), channels, width - 1)
    extended = [torch.cat(pair, 1) for pair in zip(initial_state, x.T.split(lengths, 1), strict=True)]
    # One call for all. The outputs whose windows reach across two sequences, or into the zeros, are dropped.
    line = F.pad(torch.cat(extended, 1), (0, width - 1))
    runs = [run for length in lengths for run in (length, width - 1)]
    y = torch.cat(_depthwise(line[None], weight, bias, silu)[0].T.split(runs)[::2])
    return y, torch.stack([each[:, 1 - width :] for each in extended])


@backend.kernel("causal_conv1d_step", calls=_CALLS, composed=True)
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None, silu: bool
) -> tuple[Tensor, Tensor]:
    refuse_graphs(x)
    slots, real = slots.long(), slots != -1
    windows = torch.cat([states[slots], x[..., None]], -1)
    states[slots[real]] = windows[real][..., 1:]
    return _depthwise(windows, weight, bias, silu)[..., 0], states
