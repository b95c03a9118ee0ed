"""Conventions of FlashAttention 2, which flash_attn, vLLM and torch each carry a build of."""

from __future__ import annotations

from typing import Any

import torch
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
    head_size = q.shape[-1]
    require(capability() >= 80, "FlashAttention needs compute capability 8.0")
    require(sequences > 0, "FlashAttention takes no empty batch")
    require(head_size <= 256, "FlashAttention takes head sizes up to 256")
    require(head_size % head_multiple == 0, f"the head size must be a multiple of {head_multiple}")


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


def lengths(cu_seqlens_q: Tensor, cu_seqlens_k: Tensor) -> dict[str, Any]:
    """The keywords that describe packed sequences."""
    return {
        "cu_seqlens_q": cu_seqlens_q.contiguous(),
        "cu_seqlens_k": cu_seqlens_k.contiguous(),
        "max_seqlen_q": max(lengths_of(cu_seqlens_q)),
        "max_seqlen_k": max(lengths_of(cu_seqlens_k)),
    }
