"""Keeping out the cases whose true gradients float16 cannot hold."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from kconform.contract import CaseSettings

# The upstream gradient shrinks until a sum over the result's rows is about this large.
_ROW_SUM = 1024
_SPREADS = 6


def beyond_float16(case: CaseSettings, result: Sequence[int], terms: float) -> str | None:
    """For a gradient that adds up so many products of the data and the upstream gradient."""
    if case.dtype != torch.float16:
        return None
    profile, rows = case.profile, max(1, math.prod(result[:-1]))
    product = min(2.0**profile.upstream_exponent * profile.peak(), _ROW_SUM / math.sqrt(rows))
    # A heavy end weighs on one slice of the upstream gradient too.
    heavy = result and result[-1] < max(result)
    growth = 1 + (4.0**profile.end_exponent / max(result) if heavy else 0)
    fits = _SPREADS * product * math.sqrt(terms * growth) < torch.finfo(torch.float16).max
    return None if fits else "with these values and sizes, a gradient could overflow float16"
