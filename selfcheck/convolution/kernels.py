"""The correct causal convolutions that faults are planted in."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared.types import Kernel, Pair

Filter = Callable[[Tensor, Tensor, Tensor | None, bool, torch.dtype], Tensor]
"""From float32 windows [rows,C,W], the weight, the bias and `silu`, to y in that dtype."""


def in_float32(
    windows: Tensor, weight: Tensor, bias: Tensor | None, silu: bool, dtype: torch.dtype
) -> Tensor:
    y = (windows * weight.float()).sum(-1)
    y = y if bias is None else y + bias.float()
    return (F.silu(y) if silu else y).to(dtype)


def windows_and_state(x: Tensor, cu_seqlens: Tensor, initial_state: Tensor | None, width: int) -> Pair:
    """Each token's inputs [T,C,W], and each sequence's last inputs [B,C,W-1], in float32."""
    bounds, (tokens, channels) = cu_seqlens.long().contiguous(), x.shape
    sequences = len(bounds) - 1
    state = x.new_zeros(sequences, channels, width - 1) if initial_state is None else initial_state
    table = torch.cat([x, state.mT.flatten(0, 1)]).float()

    def before(ends: Tensor, sequence: Tensor, count: int) -> Tensor:
        rows, start = ends[:, None] + torch.arange(-count, 0), bounds[sequence, None]
        in_state = tokens + (sequence[:, None] + 1) * (width - 1) + rows - start
        # Clamped, so that misread boundaries give wrong values and no exception.
        return table[rows.where(rows >= start, in_state).clamp(0, len(table) - 1)].mT

    token = torch.arange(tokens)
    owner = torch.searchsorted(bounds[1:], token, right=True).clamp_max(sequences - 1)
    return before(token + 1, owner, width), before(bounds[1:], torch.arange(sequences), width - 1)


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    silu: bool = False,
    apply: Filter = in_float32,
) -> Pair:
    windows, final_state = windows_and_state(x, cu_seqlens, initial_state, weight.shape[1])
    return apply(windows, weight, bias, silu, x.dtype), final_state.to(x.dtype)


def causal_conv1d_step(
    x: Tensor,
    weight: Tensor,
    states: Tensor,
    slots: Tensor,
    bias: Tensor | None = None,
    silu: bool = False,
    apply: Filter = in_float32,
) -> Pair:
    windows, real = torch.cat([states[slots.long()], x[..., None]], -1), slots >= 0
    states[slots[real].long()] = windows[real, :, 1:]
    return apply(windows.float(), weight, bias, silu, x.dtype), states


CORRECT: dict[str, Kernel] = {"causal_conv1d": causal_conv1d, "causal_conv1d_step": causal_conv1d_step}
OPERANDS = {
    "causal_conv1d": "x initial_state bias cu_seqlens weight",
    "causal_conv1d_step": "x states slots bias weight",
}
FORWARD_ONLY: tuple[str, ...] = ("causal_conv1d_step",)
