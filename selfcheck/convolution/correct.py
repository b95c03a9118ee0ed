"""Correct causal convolutions."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, SEQUENTIAL, Arithmetic, stored
from .._shared.fused import Backward, fused
from .._shared.types import Pair
from .kernels import CORRECT, causal_conv1d_step

catalogue = Catalogue()


def _stepwise(windows: Tensor, weight: Tensor, bias: Tensor | None, silu: bool, dtype: torch.dtype) -> Tensor:
    y = (windows.to(dtype) * weight).sum(-1)
    y = y if bias is None else y + bias
    return F.silu(y) if silu else y


def _fused(
    ops: Arithmetic,
    stores_products: bool,
    windows: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    silu: bool,
    dtype: torch.dtype,
) -> Tensor:
    """The sum starts from the bias. The backward takes the slope of SiLU at the sum as it would be stored."""

    def run(windows: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        total = bias.float()
        for product in (windows * weight.float()).unbind(-1):
            total = total + (stored(product, dtype) if stores_products else product)

        def backward(upstream: Tensor) -> tuple[Tensor, ...]:
            inner = upstream.float()
            if silu:
                gate = ops.sigmoid(kept := stored(total, dtype))
                inner = inner * gate * (1 + kept * (1 - gate))
            of_weight, of_bias = ops.sum(inner[..., None] * windows, 0)[0], ops.sum(inner, 0)[0]
            return inner[..., None] * weight.float(), of_weight.to(dtype), of_bias.to(dtype)

        return (total * ops.sigmoid(total) if silu else total).to(dtype), backward

    return fused(run, windows, weight, weight.new_zeros(len(weight)) if bias is None else bias)


for op, kernel in CORRECT.items():
    catalogue.correct(op, "stores each step", plain=True)(partial(kernel, apply=_stepwise))
    catalogue.correct(op, "like vLLM: 16-bit products, approximate exp")(
        partial(kernel, apply=partial(_fused, APPROXIMATE, True))
    )
catalogue.correct("causal_conv1d", "like fla: float32 products, sequential sums")(
    partial(CORRECT["causal_conv1d"], apply=partial(_fused, SEQUENTIAL, False))
)


@catalogue.correct("causal_conv1d_step", "updates a copy of the states, and zeroes padding rows")
def _on_a_copy(states: Tensor, slots: Tensor, **others: Any) -> Pair:
    y, states = causal_conv1d_step(states=states.clone(), slots=slots, **others)
    return y.masked_fill(slots[:, None] < 0, 0), states
