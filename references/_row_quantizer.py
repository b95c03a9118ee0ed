"""Quantising each row by its largest value, and which results of that are right."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import CaseSettings, in_float32

from ._codes import LARGEST_CODE

# How far float32 can move x / scale, relatively, by way of an approximate reciprocal.
_TIPPABLE = 8 * 2.0**-24
# A fused quantiser may raise a row's largest value to this.
_RAISED_PEAK = 2.0**-9


def result_dtypes(case: CaseSettings) -> dict[str, torch.dtype]:
    return {"codes": getattr(torch, case.to), "scale": torch.float32}


def scaled_rows(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True) / LARGEST_CODE[to]
    return x / scale.where(scale > 0, 1), scale[..., 0]


def nearest_code(scaled: Tensor, to: torch.dtype) -> Tensor:
    scaled = scaled.clamp(-LARGEST_CODE[to], LARGEST_CODE[to])
    return scaled.round() if to == torch.int8 else scaled.to(to).to(scaled.dtype)


def quantize_rows(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    with in_float32():
        scaled, scale = scaled_rows(x, to)
    return nearest_code(scaled, to), scale


def is_possible(codes: Tensor, scaled: Tensor, to: torch.dtype, slack: Tensor | float = 0.0) -> Tensor:
    """Whether each code is the nearest to some value within `slack` of the scaled one."""
    reach = slack + _TIPPABLE * scaled.abs()
    return (codes >= nearest_code(scaled - reach, to)) & (codes <= nearest_code(scaled + reach, to))


def has_definite_scale(values: Tensor, slack: Tensor) -> Tensor:
    """The rows whose largest value may not be raised."""
    return (values.abs() - slack).amax(-1) > _RAISED_PEAK


def wrong_quantization(
    outputs: Mapping[str, Tensor], values: Tensor, slack: Tensor, to: torch.dtype
) -> str | None:
    """For a kernel whose own values are within `slack` of these. Its codes follow from its own scale."""
    codes, scale, largest = outputs["codes"].double(), outputs["scale"], LARGEST_CODE[to]
    least = (values.abs() - slack).amax(-1) * ((1 - _TIPPABLE) / largest)
    most = (values.abs() + slack).amax(-1).clamp_min(_RAISED_PEAK) * ((1 + _TIPPABLE) / largest)
    may_be_zeros = least <= 0
    fits = ((least <= scale) & (scale <= most)) | (may_be_zeros & scale.isfinite())
    if not fits.all():
        at = tuple((~fits).nonzero()[0].tolist())
        return (
            f"scale: wrong in {int((~fits).sum())} of {fits.numel()} rows; "
            f"at {list(at)} got {scale[at]:.7g}, expected {values[at].abs().max() / largest:.7g}"
        )
    divisor = scale.where(scale > 0, 1)[..., None]
    scaled = values / divisor
    if not (fits := is_possible(codes, scaled, to, slack / divisor)).all():
        at = tuple((~fits).nonzero()[0].tolist())
        return (
            f"codes: {int((~fits).sum())} of {fits.numel()} are not the nearest at the kernel's own scale; "
            f"at {list(at)} got {codes[at]:g} for {scaled[at]:.6g}"
        )
    return None


def plant_peaks(values: Tensor, sign: float = 1.0) -> Tensor:
    """Every third row gets its largest size in its last or its first channel, where kernels lose it."""
    rows = values.flatten(0, -2).clone()
    peaks = rows.abs().amax(-1) * sign
    rows[0::6, -1], rows[3::6, 0] = peaks[0::6], peaks[3::6]
    return rows.view(values.shape)
