from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Flag, Op, Real, Rows, Size

from . import _block_values
from ._block_formats import (
    DTYPES,
    E8M0_BIAS,
    FORMAT,
    FORMATS,
    block_peaks,
    code_values,
    nearest_codes,
    nearest_e4m3,
    per_element,
    ragged_objection,
    scale_values,
    two_to,
)

op = Op(
    "block_quantize",
    family="low_precision",
    shapes={"tokens": Rows(common=(128, 129)), "hidden": Size(common=(128, 2880, 4096, 7168))},
    params={
        "format": FORMAT,
        "square": Flag(),
        "round_up": Flag(),
        # For data with a spread of 1. At 0.002 the scales fill their range; below it, some saturate.
        "global_scale": Real(minimum=1e-6, maximum=100),
        "blocks": _block_values.BLOCKS,
        "nan_rows": Flag(),
    },
    dtypes=DTYPES,
    outputs=("codes", "scales"),
    output_dtypes=lambda case: {"codes": FORMATS[case.format].codes, "scales": FORMATS[case.format].scales},
    rowwise=("x",),
    scratch=lambda case: (case.tokens + (-case.tokens % 128 if case.square else 0)) * case.hidden,
    batch=lambda case: None if case.square else Batch(("x", "codes", "scales")),
)
# A kernel may raise a block's peak this far, and an nvfp4 scale to the least normal e4m3.
_PEAK_FLOOR, _NVFP4_FLOOR = 2.0**-9, 2.0**-6
# How far float32 can move a quotient, relatively, by way of approximate reciprocals.
_TIPPABLE = 8 * 2.0**-24


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": _block_values.values(case),
        "format": case.format,
        "square": case.square,
        "round_up": case.round_up,
        "global_scale": _block_values.global_scale(case),
    }


@op.constraint
def objection(case: CaseSettings) -> str | None:
    if case.square and case.format != "fp8":
        return "only fp8 has square blocks"
    if case.square and case.nan_rows:
        return "the rows of a square block share a scale, so nan_rows would spoil them all"
    if case.round_up and case.format == "nvfp4":
        return "nvfp4 has no round_up"
    if case.global_scale is not None and case.format != "nvfp4":
        return "only nvfp4 has a global_scale"
    return ragged_objection(case.format, "hidden", case.hidden)


def _scales(
    peaks: Tensor, format: str, round_up: bool, global_scale: Tensor | None, tip: float = 0
) -> Tensor:
    """The scales' values. `tip` moves what is rounded on the way there by that relative error."""
    largest = FORMATS[format].largest
    if format == "nvfp4":
        return nearest_e4m3(peaks / largest / (1 if global_scale is None else global_scale) * (1 + tip))
    if format == "fp8" and not round_up:
        return peaks / largest * (1 + tip)
    logs = (peaks / (largest if round_up else 2 ** math.floor(math.log2(largest)))).log2()
    logs = logs.nan_to_num(0).clamp(-E8M0_BIAS, E8M0_BIAS)
    # A logarithm's error grows with its size, but that of a power of two is exact.
    logs = logs + tip * (2 + logs.abs() / 2) * (logs != logs.round())
    return two_to((logs.ceil() if round_up else logs.floor()).clamp(-E8M0_BIAS, E8M0_BIAS))


def _divisors(x: Tensor, scales: Tensor, format: str, square: bool, global_scale: Tensor | None) -> Tensor:
    steps = scale_values(scales) * (1 if global_scale is None else global_scale)
    return per_element(steps, FORMATS[format].block(square), x.shape)


@op.reference
def block_quantize(
    x: Tensor,
    format: str,
    square: bool = False,
    round_up: bool = False,
    global_scale: Tensor | None = None,
    chosen: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if (scales := chosen) is None:
        scales = _scales(block_peaks(x, FORMATS[format].block(square)), format, round_up, global_scale)
        if FORMATS[format].scales == torch.uint8:
            scales = (scales.log2().round() + E8M0_BIAS).to(torch.uint8)
    divisors = _divisors(x, scales, format, square, global_scale)
    return nearest_codes((x / divisors).where(divisors != 0, 0), FORMATS[format].codes), scales


@op.judge(instead_of=["scales"])
def wrong_scales(
    outputs: Mapping[str, Tensor],
    x: Tensor,
    format: str,
    square: bool,
    round_up: bool,
    global_scale: Tensor | None,
) -> str | None:
    got, peaks = scale_values(outputs["scales"]), block_peaks(x, FORMATS[format].block(square))
    least = _scales(peaks, format, round_up, global_scale, -_TIPPABLE)
    most = _scales(peaks.clamp_min(_PEAK_FLOOR), format, round_up, global_scale, _TIPPABLE)
    most = most.clamp_min(_NVFP4_FLOOR) if format == "nvfp4" else most
    valid = (least <= got) & (got <= most)
    if round_up:
        valid &= got.frexp().mantissa == 0.5
    wrong = ~valid.where(peaks != 0, got.isfinite()) & ~peaks.isnan()
    if not wrong.any():
        return None
    row, column = place = tuple(wrong.nonzero()[0].tolist())
    peak, expected = float(peaks[place]), _scales(peaks, format, round_up, global_scale)[place]
    wanted = f"{expected:.9g}" if peak else "any finite scale"
    if peak and most[place] > expected * (1 + 2 * _TIPPABLE):
        wanted += f" (or up to {most[place]:.9g})"
    return (
        f"scales: {int(wrong.sum()):,} of {wrong.numel():,} are wrong. At [{row}, {column}], where the "
        f"block's largest magnitude is {peak:.9g}: got {got[place]:.9g}, expected {wanted}"
    )


@op.choice
def own_scales(outputs: Mapping[str, Tensor], **arguments: Any) -> Tensor:
    return outputs["scales"]


@op.comparable
def ties_settled(
    outputs: Mapping[str, Tensor],
    x: Tensor,
    format: str,
    square: bool,
    global_scale: Tensor | None,
    **rest: Any,
) -> dict[str, Tensor]:
    """The codes' values, with either code of a near tie read as the same one."""
    largest = FORMATS[format].largest
    divisors = _divisors(x, outputs["scales"], format, square, global_scale)
    quotients = (x / divisors).where(divisors != 0, 0).clamp(-largest, largest)
    codes, nearest = (
        code_values(outputs["codes"]),
        code_values(nearest_codes(quotients, FORMATS[format].codes)),
    )
    as_near = (codes - quotients).abs() <= (nearest - quotients).abs() + 2 * _TIPPABLE * quotients.abs()
    # Under an nvfp4 scale that underflowed to zero, all codes mean the same.
    return {"codes": nearest.where(as_near | ((divisors == 0) & (x != 0)), codes)}


@op.judged
def sound_rows(x: Tensor, **rest: Any) -> dict[str, Tensor]:
    return {"codes": ~x.isnan().any(-1, keepdim=True)}
