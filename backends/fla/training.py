"""The loss that is fused with its projection."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .._shared import triton_setup
from .base import DTYPES, backend

_MODULE = "fla.modules.fused_linear_cross_entropy"


@backend.kernel("linear_cross_entropy", dtypes=DTYPES, calls=f"{_MODULE}.fused_linear_cross_entropy_loss")
def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, softcap: float | None
) -> Any:
    from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss

    triton_setup.limit_grid(len(x), len(x) * len(weight), most_programs=72)
    return fused_linear_cross_entropy_loss(
        x, target, weight, ignore_index=ignore_index, logit_softcapping=softcap
    )
