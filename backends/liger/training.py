"""The loss that is fused with its projection."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .base import DTYPES, backend, call

# The backward scales the weight's gradient with one short program for each class.
_CLASSES_PER_ROW = 4


@backend.kernel("linear_cross_entropy", dtypes=DTYPES)
def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, softcap: float | None
) -> Any:
    rows = len(x) + weight.requires_grad * len(weight) // _CLASSES_PER_ROW
    return call(
        "liger_fused_linear_cross_entropy",
        x,
        weight,
        target,
        ignore_index=ignore_index,
        softcap=softcap,
        rows=rows,
    )
