"""fla's RMS norm, with and without a residual."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.func import functional_call

from kconform import Unsupported

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

_MOST_BYTES = 1 << 16
_CALLS = "fla.modules.RMSNorm"


def _norm(x: Tensor, residual: Tensor | None, weight: Tensor, eps: float, weight_offset: float) -> Any:
    width = len(weight)
    if weight_offset not in (0, 1):
        raise Unsupported("fla's norm has a gain of weight, or of 1 + weight")
    if width * x.element_size() > _MOST_BYTES:
        raise Unsupported("a row must fit in 64 KB")
    # Up to 512 channels, a program takes 32 rows or more.
    triton_setup.limit_grid(x.numel() // width // (32 if width <= 512 else 1), x.numel(), most_programs=8)
    norm = import_library("fla.modules").RMSNorm(width, eps=eps, zero_centered_weight=weight_offset == 1)
    return functional_call(norm, {"weight": weight}, (x, residual), {"prenorm": residual is not None})


@backend.kernel("rms_norm", dtypes=DTYPES, calls=_CALLS)
def rms_norm(x: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Any:
    return _norm(x, None, weight, eps, weight_offset)


@backend.kernel("add_rms_norm", dtypes=DTYPES, calls=_CALLS)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Any:
    return _norm(x, residual, weight, eps, weight_offset)
