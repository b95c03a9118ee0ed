from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Data, Op

from . import _sequences as sequences
from ._convolution import PARAMS, SHAPES, filter_arguments, filtered, with_bits

op = Op(
    "causal_conv1d",
    family="recurrent",
    shapes={**sequences.SCAN_SHAPES, **SHAPES},
    params={**PARAMS, **sequences.SCAN_PARAMS},
    outputs=("y", "final_state"),
    differentiable=("x", "weight", "bias", "initial_state"),
    scratch=lambda case: (sequences.tokens(case) + case.sequences * case.width) * case.channels * case.width,
    batch=Batch(("initial_state", "final_state"), {"cu_seqlens": ("x", "y")}),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    state = Data((case.sequences, case.channels, case.width - 1))
    return {
        "x": Data((sequences.tokens(case), case.channels)),
        "cu_seqlens": sequences.cu_seqlens(case),
        "initial_state": state if case.initial_state else None,
        **filter_arguments(case),
    }


@op.reference
def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    cu_seqlens: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    silu: bool = False,
) -> tuple[Tensor, Tensor]:
    lengths, (channels, width) = cu_seqlens.diff().long(), weight.shape
    if initial_state is None:
        initial_state = x.new_zeros(len(lengths), channels, width - 1)
    # All inputs in one line, with each sequence's state before its tokens. A spare row ends it.
    pairs = zip(initial_state.mT.unbind(), x.split(lengths.tolist()), strict=True)
    line = torch.cat([*(part for pair in pairs for part in pair), x.new_zeros(1, channels)])

    # Where each token's window starts in that line, and where each final state does.
    sequence = torch.arange(len(lengths))
    window_starts = torch.arange(len(x)) + sequence.repeat_interleave(lengths) * (width - 1)
    state_starts = cu_seqlens[1:] + sequence * (width - 1)
    y = filtered(line.unfold(0, width, 1), weight, bias, silu)[window_starts]
    return y, line[state_starts[:, None] + torch.arange(width - 1)].mT


@op.comparable
def exact_state(outputs: Mapping[str, Tensor], **arguments: object) -> dict[str, Tensor]:
    return with_bits(outputs, "final_state")
