"""Many kernels multiply by the plain codes, and take zero * scale off afterwards. The two then cancel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from .._weight_only_operands import LEVELS


def with_zero_points_apart(reference: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def model(
        x: Tensor, scales: Tensor, format: str, group_size: int, zeros: Tensor | None = None, **rest: Any
    ) -> Tensor:
        y = reference(x=x, scales=scales, format=format, group_size=group_size, zeros=zeros, **rest)
        if format == "mxfp4":
            return y
        with in_float32(), estimating():
            groups = x.double().view(len(x), scales.shape[1], group_size)
            middle = LEVELS[format] // 2
            # Some count the zero point from 0, and some from the middle code.
            offsets = scales.double() * (middle if zeros is None else zeros.maximum(middle - zeros.long()))
            size = (groups.sum(-1).square() @ offsets.square().T).sqrt()
            # The running sums are as large as their terms, even where the group's total is near zero.
            terms = (groups.square().sum(-1) @ offsets.square().T).sqrt()
            error = rounding_error(size.hypot(terms) * math.sqrt(group_size) / 2)
        if zeros is not None:
            # The offset may be stored in the case's dtype. The default one is exact there.
            error += rounding_error(size)
        with in_float32():
            return y + error

    return model
