"""Cambricon's causal convolution for training. `mlu` tests the one for serving, which has no backward."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Backend

from ._shared.layouts import dense
from .mlu import recurrent
from .mlu.library import FLOATS, find_triton

backend = Backend(
    "mlu_training", extends="mlu", inherit=[], description="Cambricon's causal convolution with a backward"
)


@backend.kernel(
    "causal_conv1d",
    dtypes=FLOATS,
    calls="triton_ops.causal_conv1d and triton_ops.causal_conv1d_fn",
    composed=True,
)
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None,
    initial_state: Tensor | None,
    silu: bool,
) -> tuple[Tensor, Tensor]:
    convolve = find_triton("causal_conv1d")
    # It refuses to return the final state, so that comes from the serving kernel.
    with torch.no_grad():
        _, final_state = recurrent.causal_conv1d(x, weight, cu_seqlens, bias, initial_state, silu)
    # Its states hold one more input, the oldest, which it never reads.
    state = None if initial_state is None else dense(F.pad(initial_state, (1, 0)))
    options = {"activation": "silu" if silu else None, "cu_seqlens": recurrent.new_starts(cu_seqlens)}
    y, _ = convolve(x[None], dense(weight), dense(bias), initial_state=state, **options)
    return y[0], recurrent.without_backward("the final state has no gradient", final_state, x, initial_state)
