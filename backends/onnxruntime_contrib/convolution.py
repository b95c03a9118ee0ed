"""The causal convolution of recurrent layers, and its step."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.onnx_operator import MICROSOFT, like, run
from .base import backend

_DTYPES = ("float16", "bfloat16", "float32")


@backend.kernel("causal_conv1d", dtypes=_DTYPES, backward=False)
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    lengths, (channels, width) = cu_seqlens.diff().tolist(), weight.shape
    if not lengths or 0 in lengths:
        raise Unsupported("it needs a sequence, and a token in each")
    zeros = x.new_zeros(len(lengths), channels, width - 1)
    final_state, activation = like(zeros), "silu" if silu else "none"
    # The operator for dense batches has only a float32 kernel on the CPU.
    if len(set(lengths)) == 1 and (x.dtype == torch.float32 or x.device.type != "cpu"):
        batch = x.unflatten(0, (len(lengths), -1)).mT
        y, dense = like(batch), [batch, weight[:, None], bias, initial_state]
        run("CausalConvWithState", dense, [y, final_state], MICROSOFT, activation=activation)
        return y.mT.flatten(0, 1), final_state
    y, state = like(x), zeros if initial_state is None else initial_state
    packed = [x, weight[:, None], cu_seqlens, bias, state]
    run("VarlenCausalConvWithState", packed, [y, final_state], MICROSOFT, activation=activation)
    return y, final_state


@backend.kernel("causal_conv1d_step", dtypes=_DTYPES, backward=False)
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None, silu: bool
) -> tuple[Tensor, Tensor]:
    # It has no pool. Each row is a sequence of one token, with a state of its own.
    bounds, real = torch.arange(len(x) + 1, dtype=torch.int32, device=x.device), slots != -1
    y, updated = causal_conv1d(x, weight, bounds, bias, states[slots.long()], silu)
    states[slots[real].long()] = updated[real]
    return y, states
