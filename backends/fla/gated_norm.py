"""fla's two gated norms."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from kconform import Unsupported, called

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

_MOST_BYTES = 1 << 16


@backend.kernel("gated_rms_norm", dtypes=DTYPES)
def gated_rms_norm(
    x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool, group_size: int | None
) -> Any:
    size = group_size or len(weight)
    if size * x.element_size() > _MOST_BYTES:
        raise Unsupported("a group must fit in 64 KB")
    if gate_first or group_size:
        triton_setup.limit_grid(x.numel() // size, x.numel(), most_programs=32)
        called("fla.modules.norm.layernorm_gated.rmsnorm_fn")
        grouped = import_library("fla.modules.norm.layernorm_gated").rmsnorm_fn
        return grouped(x, weight, None, gate, eps, group_size, norm_before_gate=not gate_first)
    # Up to 512 channels, a program takes 16 rows or more.
    triton_setup.limit_grid(x.numel() // size // (16 if size <= 512 else 1), x.numel(), most_programs=32)
    called("fla.modules.norm.fused_norm_gate.rms_norm_gated")
    return import_library("fla.modules.norm.fused_norm_gate").rms_norm_gated(x, gate, weight, None, eps=eps)
