"""The operands of a block-scaled product."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Choice, Normal, Stream

from . import _scaled_operands as scaled
from ._block_formats import E4M3, FORMATS, block_counts, nearest_codes, per_element, two_to

SCALES = Choice(("uneven", "zero_blocks", "extreme", "least"), "uneven")
_E4M3_RANGE = (2.0**-9, 448.0)
# With a block's own octaves, this spans e4m3.
_NVFP4_REACH = 7


def operands(case: CaseSettings) -> Arguments:
    format = FORMATS[case.format]
    # What the two scales must multiply to, for a result of the data's size.
    product = case.profile.magnitude() / scaled.code_spread(format.codes, case.codes) ** 2
    product /= math.sqrt(case.in_features)
    if case.scales == "least":
        x_top = weight_top = 2.0**scaled.AGAINST_LEAST
    elif case.global_scale:
        x_top = weight_top = _E4M3_RANGE[1] / 2 ** (_reach(case) if case.scales == "extreme" else 0)
    elif case.format == "nvfp4":
        x_top = weight_top = math.sqrt(product)
    else:
        x_top = case.profile.magnitude() / scaled.code_spread(format.codes, case.codes)
        weight_top = product / x_top
    x = _Matrix(case, "x", case.tokens, format.block(), x_top)
    weight = _Matrix(case, "weight", case.out_features, format.block(case.format == "fp8"), weight_top)

    def global_scale(stream: Stream) -> Tensor:
        return torch.tensor(product / x_top / weight_top)

    # A bias much larger than the product would hide it.
    bias_spread = (
        2.0 ** (scaled.AGAINST_LEAST - 127) if case.scales == "least" else case.profile.magnitude() / 8
    )
    return {
        "x": x.codes(),
        "weight": weight.codes(),
        "x_scale": x.scales(),
        "weight_scale": weight.scales(),
        "bias": Normal((case.out_features,), bias_spread) if case.bias else None,
        "global_scale": Built((), global_scale, dtype=torch.float32) if case.global_scale else None,
    }


def _reach(case: CaseSettings) -> int:
    return (
        min(scaled.extreme_reach(case), _NVFP4_REACH)
        if case.format == "nvfp4"
        else scaled.extreme_reach(case)
    )


@dataclass(frozen=True)
class _Matrix:
    case: CaseSettings
    name: str
    rows: int
    block: tuple[int, int]
    top: float
    """Its largest ordinary scale."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.case.in_features

    @property
    def counts(self) -> tuple[int, int]:
        return block_counts(self.shape, self.block)

    def _zero_blocks(self) -> Tensor:
        zero = torch.zeros(self.counts, dtype=torch.bool)
        if self.case.scales == "zero_blocks":
            zero = self.case.stream(f"zero blocks of {self.name}").chance(0.25, self.counts)
            # Something is left of every row, though not always its first or its last block.
            rows = torch.arange(self.counts[0])
            zero[rows, (rows * (self.name == "x") + 1) % self.counts[1]] = False
        if self.name == "x" and self.case.profile.special_rows == "zero":
            zero[1::3] = True
        return zero

    def codes(self) -> Built:
        case, dtype = self.case, FORMATS[self.case.format].codes

        def build(stream: Stream) -> Tensor:
            sign = case.profile.sign if self.name == "x" else max(case.profile.sign, 0)
            values = scaled.drawn_codes(stream, self.shape, dtype, case.codes, sign)
            values = scaled.clear_of_subnormals(values) if case.scales == "least" else values
            if (zero := self._zero_blocks()).any():
                values.masked_fill_(per_element(zero, self.block, self.shape), 0)
            if dtype == E4M3:
                return scaled.with_nan_rows(case, values) if self.name == "x" else values
            # The sign of a zero is lost on the way, so half the zeros get it back.
            return nearest_codes(values.where((values != 0) | ~values.signbit(), -0.125), dtype)

        return Built((self.rows, case.in_features // (1 if dtype == E4M3 else 2)), build, dtype=dtype)

    def scales(self) -> Built:
        case, dtype = self.case, FORMATS[self.case.format].scales

        def build(stream: Stream) -> Tensor:
            values = self._scale_values(stream)
            values = values.clamp(*_E4M3_RANGE) if dtype == E4M3 else values
            # Quantisers give a zero block a scale of 1, of 0, or one near 0.
            spare = torch.tensor(
                [1.0, 2.0**-40, 2.0**-127 if dtype == torch.uint8 else 2.0**-33 * case.pow2_scales]
            )
            values = values.where(~self._zero_blocks(), spare[stream.integers(3, self.counts)])
            values = scaled.power_below(values) if case.pow2_scales else values
            values = scaled.with_nan_rows(case, values) if self.name == "x" else values
            return scaled.as_e8m0(values) if dtype == torch.uint8 else values

        return Built(self.counts, build, dtype=dtype)

    def _scale_values(self, stream: Stream) -> Tensor:
        case, is_x, blocks = self.case, self.name == "x", self.counts[1]
        values = scaled.uneven_factors(stream, *self.counts) * self.top
        if is_x:
            values *= scaled.profile_factors(case, stream, *self.counts)
        if case.scales == "extreme":
            values *= two_to(scaled.opposed_exponents(case, blocks, _reach(case)) * (1 if is_x else -1))
        if case.scales == "least":
            values = values.where(torch.arange(blocks) % 2 != is_x, scaled.least_scales(stream, *self.counts))
        return values
