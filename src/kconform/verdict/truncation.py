"""Spotting a 16-bit result that was cut off rather than rounded.

Its error is within one unit in the last place, so no limit sees it; but it is all on one side, and
adds up over the layers of a model.
"""

from __future__ import annotations

import torch

_SAMPLE = 1 << 13
_LEAST_DISTINCT = 128
_AGREEMENT = 0.97
_PLACES = 16


def is_truncated(got: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    if dtype not in (torch.float16, torch.bfloat16) or got.numel() < _LEAST_DISTINCT:
        return False
    stride = got.numel() // _SAMPLE | 1
    got, expected = got.reshape(-1)[::stride].to(dtype), expected.reshape(-1)[::stride]
    nearest = expected.to(got.dtype)
    rounded_up = nearest.abs() > expected.abs()
    # Float bit patterns are ordered by magnitude, so one less is the next value toward zero.
    agrees = got.view(torch.int16) == nearest.view(torch.int16) - rounded_up.to(torch.int16)
    if int(agrees.sum()) < _AGREEMENT * got.numel():
        return False
    # Only values that rounding would have raised tell the two apart.
    normal = got.abs() >= torch.finfo(dtype).tiny
    telling = expected[rounded_up & normal]
    # 16-bit values times one factor have few significands, which can all happen to round one way.
    if telling.abs().frexp().mantissa.float().unique().numel() < _LEAST_DISTINCT:
        return False
    # Zeros agree whatever the rounding. They must not hide the values that are lower than truncated.
    if min(float(agrees[each].float().mean()) for each in (rounded_up, normal)) < _AGREEMENT:
        return False
    # So do such values over a small whole number: they lie at a few places between two floats.
    places = (expected[normal].abs().frexp().mantissa * (2 / torch.finfo(dtype).eps)).frac()
    if 2 * places.mul(_PLACES).round().remainder(_PLACES).unique().numel() < _PLACES:
        return False
    # One legitimately rounded factor can lower all values alike. Truncation takes a different share
    # from each, and does so at every magnitude.
    return _varies(telling) and _varies(1 - got[normal] / expected[normal])


def _varies(values: torch.Tensor) -> bool:
    return bool(values.abs().quantile(0.9) > 4 * values.abs().quantile(0.1))
