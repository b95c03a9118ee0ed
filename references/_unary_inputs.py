"""The operand of `unary`."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Operand, Stream

from . import _numbers, _tensors

NUMBERS = Choice(("data", "range", "special"), "data")

_SPECIAL = (
    # Ties for round, and the last fractions and odd numbers of each dtype.
    *(0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4.5, 126.5, 127.5, 255, 1022.5, 1023.5, 2047),
    *(2.0**22 + 0.5, 2.0**23 - 0.5, 2.0**23 + 1, 2.0**24 - 1, 2.0**31, 2.0**32, 2.0**52 + 1, 2.0**63),
    # The roots of sin and cos.
    *(math.pi / 2 * turns for turns in (0.5, 1, 2, 3, 4, 1001, 100_000)),
    # Where exp(x) or exp(2x) overflows or vanishes, and where tanh, erf and sigmoid reach their limits.
    *(4, 5.55, 9, 11, 11.1, 17, 44.5, 69, 87, 88, 88.5, 88.7, 89, 104, 710, 1e4),
    *(1e-3, 1e-5, 2.0**-14, 2.0**-24, 1e-10, 1e-20, 1e-30, _numbers.SMALLEST_NORMAL, 2.0**-130),
)


def operand(case: CaseSettings) -> Operand:
    return Data(_tensors.shape(case), edit=partial(_values, case))


def _values(case: CaseSettings, data: Tensor, stream: Stream) -> Tensor:
    dtype, count = case.dtype, data.numel()
    if case.numbers == "range":
        x = _numbers.whole_range(dtype, count, stream).view(data.shape)
    elif case.numbers == "special":
        # Among ordinary values, which they must not disturb.
        x = _in_domain(data, case.fn).to(dtype).flatten()
        x[::2] = _numbers.dealt(_special(dtype), len(x[::2]), stream)
        x = x.view(data.shape)
    else:
        x = _in_domain(data, case.fn).to(dtype)
    if dtype in (torch.int32, torch.int64) and case.fn in ("sin", "cos"):
        # They become float32 first, and here that rounding would decide the result.
        return _numbers.exact_in(x.long(), torch.float32)
    return x


def _special(dtype: torch.dtype) -> Tensor:
    if not dtype.is_floating_point:
        return _numbers.special_integers(dtype)
    values = _numbers.special_floats(dtype, (*_SPECIAL, _numbers.largest(dtype)), neighbours=True)
    return torch.cat([values, torch.tensor([math.nan, -math.nan], dtype=dtype)])


def _in_domain(data: Tensor, fn: str) -> Tensor:
    if fn in ("log", "sqrt", "rsqrt", "log1p") and not data.is_floating_point():
        return data if data.dtype == torch.bool else data.where(data >= 0, ~data)
    if fn in ("log", "sqrt", "rsqrt"):
        return data.abs()
    return data.where(data >= 0, data / (1 - data)) if fn == "log1p" else data
