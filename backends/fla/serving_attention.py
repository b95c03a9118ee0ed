"""Attention over latent rows, on the decoding kernel. It takes packed keys, so they are gathered first."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .._shared import triton_setup
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

MODULE = "fla.ops.attn.decoding"
CALLS = f"{MODULE}.attn_decoding_one_step"
# Each head has a program for every 64 channels of its value, and that takes a step for every 32 keys.
MAX_INTERPRETED_STEPS = 64


def _over_rows(q: Tensor, rows: Tensor, used: Tensor, scale: float, v_dim: int) -> Tensor:
    """q is [B,H,C], rows [B,S,C] and used [B,S]."""
    counts = used.sum(1)
    steps = int((counts // 32 + 1).sum()) * q.shape[1] * math.ceil(v_dim / 64)
    triton_setup.limit_grid(steps, q.numel(), MAX_INTERPRETED_STEPS)
    k = rows[used][None, :, None]
    y: Tensor = import_library(MODULE).attn_decoding_one_step(
        q[None], k, k[..., :v_dim], scale=scale, cu_seqlens=F.pad(counts.cumsum(0), (1, 0))
    )
    return y[0]


@backend.kernel("mla_decode", dtypes=DTYPES, calls=CALLS, composed=True)
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> Tensor:
    rows = cache[block_table].flatten(1, 2)
    return _over_rows(q, rows, torch.arange(rows.shape[1], device=q.device) < seq_lens[:, None], scale, v_dim)


@backend.kernel("sparse_attention", dtypes=DTYPES, calls=CALLS, composed=True)
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    return _over_rows(q, kv[indices.clamp_min(0)], indices != -1, scale, v_dim)
