"""The operands of a product with quantised weights."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Data, Normal, Stream, pack_4bit

from . import _scaled_operands as scaled
from ._block_formats import two_to

SCALES = Choice(("uneven", "signed", "zero_blocks", "extreme", "least"), "uneven")
LEVELS = {"int4": 16, "int8": 256, "mxfp4": 16}
# The e2m1 codes of 2 and more have this bit.
_AT_LEAST_TWO = 4


def operands(case: CaseSettings) -> Arguments:
    shape, levels = (case.out_features, case.in_features), LEVELS[case.format]
    counts = (case.out_features, case.in_features // case.group_size)
    positive = case.profile.sign > 0

    def codes(stream: Stream) -> Tensor:
        drawn = stream.integers(levels, shape)
        if positive:
            drawn = drawn % 8 if case.format == "mxfp4" else drawn | levels // 2
        if case.scales == "least":
            drawn |= _AT_LEAST_TWO
        return drawn if levels > 16 else pack_4bit(drawn)

    def zeros(stream: Stream) -> Tensor:
        # Over a tenth lie at each end of the range.
        drawn = (stream.integers(levels * 5 // 4, counts) - levels // 8).clamp(0, levels - 1)
        return drawn // 2 if positive else drawn

    result_spread = (
        2.0 ** (scaled.AGAINST_LEAST - 124) if case.scales == "least" else case.profile.magnitude()
    )
    return {
        "x": Data((case.tokens, case.in_features), edit=lambda values, stream: _activations(case, values)),
        "weight": Built((shape[0], shape[1] // (1 if levels > 16 else 2)), codes, dtype=torch.uint8),
        "scales": Built(
            counts,
            lambda stream: _scales(case, stream),
            dtype=torch.uint8 if case.format == "mxfp4" else None,
        ),
        "zeros": Built(counts, zeros, dtype=torch.uint8) if case.zeros else None,
        # A bias much larger than the product would hide it.
        "bias": Normal((case.out_features,), result_spread / 4) if case.bias else None,
    }


def _opposed(case: CaseSettings) -> Tensor:
    return scaled.opposed_exponents(case, case.in_features // case.group_size, scaled.extreme_reach(case))


def _activations(case: CaseSettings, values: Tensor) -> Tensor:
    if case.scales == "extreme":
        values = values * two_to(_opposed(case)).repeat_interleave(case.group_size)
    if case.scales == "least":
        values = values * 2.0**scaled.AGAINST_LEAST
    return scaled.with_nan_rows(case, values)


def _scales(case: CaseSettings, stream: Stream) -> Tensor:
    counts = (case.out_features, case.in_features // case.group_size)
    # A group's weights have a mean, so a large mean in x adds up over the group.
    growth = math.sqrt(case.in_features * (case.group_size if case.profile.peak() > 64 else 1))
    values = scaled.uneven_factors(stream, *counts) / (growth * LEVELS[case.format] / 4)
    if case.scales == "signed":
        values = values.where(stream.chance(0.5, counts), -values)
    elif case.scales == "zero_blocks":
        values.view(-1)[1:] *= ~stream.chance(0.25, counts).view(-1)[1:]
    elif case.scales == "extreme":
        values *= two_to(-_opposed(case))
    elif case.scales == "least":
        values = scaled.least_scales(stream, *counts)
    return scaled.as_e8m0(values) if case.format == "mxfp4" else values
