"""Conventions of FlashAttention, which vLLM and torch also carry builds of."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .layouts import lengths_of, unit_last_stride
from .sdpa_conversion import Window as Window
from .vendor_library import require

DTYPES = ("float16", "bfloat16")
BUILD_LIMIT = "This flash attention build does not support"


def capability() -> int:
    """The current GPU's compute capability, such as 89 for 8.9."""
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor


def require_limits(q: Tensor, sequences: int, *, head_multiple: int = 1) -> None:
    require_head_size(q.shape[-1], head_multiple)
    require(sequences > 0, "FlashAttention takes no empty batch")


def require_head_size(head_size: int, multiple: int) -> None:
    require(capability() >= 80, "FlashAttention needs compute capability 8.0")
    require(head_size <= 256, "FlashAttention takes head sizes up to 256")
    require(head_size % multiple == 0, f"the head size must be a multiple of {multiple}")


def require_pages_of_256(cache: Tensor) -> None:
    require(cache.shape[1] % 256 == 0, "FlashAttention 2's block size must be a multiple of 256")


def window_size(window: Window) -> tuple[int, int]:
    left, right = window or (-1, -1)
    require(min(left, right) >= -1, "a negative window bound means no limit to this kernel")
    return left, right


def options(
    scale: float, window: Window, alibi_slopes: Tensor | None, softcap: float | None
) -> dict[str, Any]:
    """The keywords that every entry point shares."""
    return {
        "softmax_scale": scale,
        "window_size": window_size(window),
        "softcap": softcap or 0.0,
        "alibi_slopes": None if alibi_slopes is None else unit_last_stride(alibi_slopes),
    }


class Longest:
    """The longest sequences' lengths, which the kernels take on the host. `measure` is a `prepare` step."""

    q = k = 0

    def measure(self, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor | None = None) -> None:
        self.q = max(lengths_of(cu_seqlens_q), default=0)
        self.k = 0 if cu_seqlens_k is None else max(lengths_of(cu_seqlens_k), default=0)

    def packed(self, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor) -> dict[str, Any]:
        """The keywords that describe packed sequences."""
        return {
            "cu_seqlens_q": unit_last_stride(cu_seqlens_q),
            "cu_seqlens_k": unit_last_stride(cu_seqlens_k),
            "max_seqlen_q": self.q,
            "max_seqlen_k": self.k,
        }


def cumulative(counts: Tensor) -> Tensor:
    """0, and then where each run ends."""
    return F.pad(counts.cumsum(0, dtype=torch.int32), (1, 0))


def signed_lse(lse: Tensor) -> Tensor:
    """Some paths mark a query that sees no key with +inf."""
    return lse.detach().masked_fill(lse.isposinf(), -math.inf)
