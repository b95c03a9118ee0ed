"""Writes into 8-bit caches. They decline a call without scales, which the other kernels cover."""

from collections.abc import Callable

import torch
from torch import Tensor

from kconform import Unsupported

from .._shared.types import Kernel, Pair
from .kernels import kv_cache_write

CODES = torch.float8_e4m3fn
Quantizer = Callable[[Tensor, Tensor], Tensor]
"""From new rows and their scale to codes."""


def saturated(quotients: Tensor) -> Tensor:
    return quotients.clamp(-448, 448).to(CODES)


def divided(rows: Tensor, scale: Tensor) -> Tensor:
    return saturated(rows.float() / scale)


def quantizing(quantize: Quantizer) -> Kernel:
    def kernel(
        k: Tensor,
        v: Tensor,
        k_cache: Tensor,
        v_cache: Tensor,
        slots: Tensor,
        k_scale: Tensor | None,
        v_scale: Tensor | None,
    ) -> Pair:
        if k_scale is None or v_scale is None:
            raise Unsupported("this kernel is for 8-bit caches")
        codes = quantize(k, k_scale), quantize(v, v_scale), k_cache, v_cache
        k, v, k_bytes, v_bytes = (each.view(torch.uint8) for each in codes)
        kv_cache_write(k, v, k_bytes, v_bytes, slots)
        return k_cache, v_cache

    return kernel
