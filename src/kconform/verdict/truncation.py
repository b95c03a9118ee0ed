"""Spotting a 16-bit result that was cut off rather than rounded.

Its error is within one unit in the last place, so no limit sees it; but it is all on one side, and
adds up over the layers of a model.
"""

from __future__ import annotations

import torch

_SAMPLE = 1 << 13
_LEAST_DISTINCT = 128
_AGREEMENT = 0.97


def is_truncated(got: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    if dtype not in (torch.float16, torch.bfloat16) or got.numel() < _LEAST_DISTINCT:
        return False
    got, expected = got.reshape(-1)[:_SAMPLE].to(dtype), expected.reshape(-1)[:_SAMPLE]
    nearest = expected.to(got.dtype)
    rounded_up = nearest.abs() > expected.abs()
    # Float bit patterns are ordered by magnitude, so one less is the next value toward zero.
    agrees = got.view(torch.int16) == nearest.view(torch.int16) - rounded_up.to(torch.int16)
    if int(agrees.sum()) < _AGREEMENT * got.numel():
        return False
    # Only values that rounding would have raised tell the two apart. They must span several binades,
    # since close values can all be lowered alike by one legitimately rounded factor.
    telling = expected[rounded_up & (got.abs() >= torch.finfo(got.dtype).tiny)].abs()
    return (
        telling.unique().numel() >= _LEAST_DISTINCT
        and float(agrees[rounded_up].float().mean()) >= _AGREEMENT
        and float(telling.quantile(0.9) / telling.quantile(0.1)) > 4
    )
