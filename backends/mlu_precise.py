"""Cambricon's activations on their slower, more exact path. vLLM uses the fast one, which `mlu` tests."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Backend

from .mlu.layers import activate
from .mlu.library import FLOATS

backend = Backend(
    "mlu_precise", extends="mlu", inherit=[], description="Cambricon's activations with high_precision=True"
)


@backend.kernel("activation", dtypes=FLOATS, backward=False, calls="active or moe_active")
def activation(x: Tensor, kind: str, gated: bool, limit: float | None, alpha: float) -> Any:
    return activate(x, kind, gated, limit, alpha, high_precision=True)
