"""Causal softmax attention. Its tensors have tokens before heads."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform import Unsupported, called, conversion

from .._shared import triton_setup
from .._shared.sdpa_conversion import Window
from .._shared.vendor_library import import_library
from .base import DTYPES, backend

MODULE = "fla.ops.attn.parallel"
MAX_HEAD_SIZE = 256
# There is a slow program for each head of each sequence, and the backward has a quick one for each query.
MAX_INTERPRETED_HEADS, MAX_INTERPRETED_ROWS = 8, 160


@backend.kernel("attention", dtypes=DTYPES)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: Window,
    sinks: Tensor | None,
    return_lse: bool,
    v_dim: int | None,
) -> Tensor | tuple[Tensor, Tensor]:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    y, *lse = _parallel_attn(q, k, v, None, scale, causal, window, sinks, return_lse)
    return (y.transpose(1, 2), lse[0].transpose(1, 2)) if return_lse else y.transpose(1, 2)


@backend.kernel("attention_varlen", dtypes=DTYPES)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool,
    window: Window,
    sinks: Tensor | None,
    return_lse: bool,
    v_dim: int | None,
) -> Tensor | tuple[Tensor, Tensor]:
    if not torch.equal(cu_seqlens_q, cu_seqlens_k):
        raise Unsupported("parallel_attn needs as many queries as keys")
    # A copy, since fla keeps what it derives from this tensor for as long as it gets the same object.
    ends = cu_seqlens_q.long()
    y, *lse = _parallel_attn(q[None], k[None], v[None], ends, scale, causal, window, sinks, return_lse)
    return (y[0], lse[0][0]) if return_lse else y[0]


def _parallel_attn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens: Tensor | None,
    scale: float,
    causal: bool,
    window: Window,
    sinks: Tensor | None,
    return_lse: bool,
) -> list[Tensor]:
    left, right = window or (-1, -1)
    if not causal or right < -1:
        raise Unsupported("parallel_attn is causal, and its window ends at the query")
    if q.shape[1] != k.shape[1]:
        raise Unsupported("parallel_attn needs as many queries as keys")
    if q.shape[3] > MAX_HEAD_SIZE:
        raise Unsupported(f"parallel_attn takes a head size of up to {MAX_HEAD_SIZE}")
    sequences = len(q) if cu_seqlens is None else len(cu_seqlens) - 1
    triton_setup.limit_grid(sequences * q.shape[2], q.numel(), MAX_INTERPRETED_HEADS)
    triton_setup.limit_grid(q.shape[:3].numel(), v.numel(), MAX_INTERPRETED_ROWS)
    library = import_library(MODULE)
    # The size counts the query's own token.
    options = {"scale": scale, "window_size": None if left < 0 else left + 1, "cu_seqlens": cu_seqlens}
    called(f"{MODULE}.parallel_attn")
    y = library.parallel_attn(q, k, v, sink_bias=sinks, **options)
    if not return_lse:
        return [y]
    # Only the forward's own function gives the log-sum-exp. It works in base 2.
    called(f"{MODULE}.parallel_attn_fwd")
    with conversion():
        binary_sinks = None if sinks is None else sinks.detach() / math.log(2)
    operands = (each.detach().contiguous() for each in (q, k, v))
    _, lse = library.parallel_attn_fwd(*operands, None, binary_sinks, **options)
    with conversion():
        return [y, lse * math.log(2)]
