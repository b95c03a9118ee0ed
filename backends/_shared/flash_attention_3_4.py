"""Conventions that FlashAttention 3 and 4 share: merging two parts, and rows of a latent cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .layouts import fresh, unit_last_stride


def merged(
    combine: Callable[..., Any], outputs: tuple[Tensor, Tensor], sums: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """Through `flash_attn_combine`, which takes float32 splits, and an lse whose tokens are adjacent."""
    splits = fresh(torch.stack(outputs).float())[:, None]
    lse = fresh(torch.stack(sums).mT).mT[:, None]
    out, lse = combine(splits, lse, out_dtype=outputs[0].dtype)
    return out[0], lse[0]


def latent_operands(q: Tensor, rows: Tensor, v_dim: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """q, k, v and qv, each of one KV head. The scores are q·k + qv·v, so only k has the rotary channels."""
    q, rows = unit_last_stride(q), unit_last_stride(rows).unsqueeze(-2)
    return q[..., v_dim:], rows[..., v_dim:], rows[..., :v_dim], q[..., :v_dim]
