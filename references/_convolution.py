"""What the causal convolution and its step share."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Flag, Normal, Param, Size, Weight

from ._activations import activate
from ._bias import biased

SHAPES = {
    "channels": Size(longest=33000, common=(128, 256)),
    "width": Size(4, minimum=2, longest=36, common=(5,)),
}
PARAMS: dict[str, Param] = {"bias": Flag(), "silu": Flag()}


def filter_arguments(case: CaseSettings) -> Arguments:
    return {
        "weight": Weight((case.channels, case.width)),
        "bias": Normal((case.channels,)) if case.bias else None,
        "silu": case.silu,
    }


def filtered(windows: Tensor, weight: Tensor, bias: Tensor | None, silu: bool) -> Tensor:
    """`windows` [...,C,W] holds each output's inputs, oldest first."""
    y = biased((windows * weight).sum(-1), bias, weight.shape[1])
    return activate(y, "silu") if silu else y


def with_bits(outputs: Mapping[str, Tensor], state: str) -> dict[str, Tensor]:
    """A state only holds copies, so its bits are compared too. -0 counts as 0, and all NaNs as one."""
    bits = (outputs[state] + 0.0).contiguous().view(torch.int64)
    return {**outputs, f"the bits of {state}": bits.masked_fill(outputs[state].isnan(), -1)}
