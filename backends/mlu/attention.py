"""Prefill attention, and merging two parts of it."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume, conversion

from .._shared.flash_attention import Window, window_size
from .._shared.layouts import dense, dense_rows, fresh, lengths_of, unit_last_stride
from .attention_options import NO_KEYS, Result, assume_for_lengths, assume_for_scores, lse_of
from .indices import int32, multiples
from .library import FLOATS, backend, find, given, is_recent
from .prepared import maximum, remember_maxima


def prefill(
    tensors: tuple[Tensor, Tensor, Tensor],
    starts: tuple[Tensor, Tensor] | tuple[None, None],
    longest: tuple[int, int],
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    sinks: Tensor | None,
    return_lse: bool,
    bias: Tensor | None = None,
    block_table: Tensor | None = None,
) -> Result:
    """`starts` and `longest` are those of the queries, then of the keys. The results are laid out like q."""
    flash_attention = find("flash_attention")
    q, _, v = tensors
    left, right = window_size(window)
    # What a causal call does with a window that reaches ahead is not documented.
    right = min(right, 0) if causal else right
    assume_for_scores(alibi_slopes, sinks)
    if max(q.shape[-1], v.shape[-1]) > 256:
        assume("flash_attention takes head sizes above 256")
    out = q.new_empty(*q.shape[:-1], v.shape[-1])
    options = given(return_lse=return_lse, block_tables=block_table, sink=dense(sinks))
    returned = flash_attention(
        *tensors, out, *starts, dense(alibi_slopes), bias, *longest, scale, causal, left, right, **options
    )
    return (out, lse_of(returned, q)) if return_lse else out


@backend.kernel("attention", dtypes=FLOATS, backward=False, calls="flash_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    batch, longest = len(q), (q.shape[2], k.shape[2])
    assume_for_lengths([longest[0]], [longest[1]], causal, window)
    if mask is not None:
        assume("attn_bias may hold -inf")
        assume(NO_KEYS)
        bias = torch.where(mask, q.new_zeros(()) if bias is None else bias, -torch.inf)
    if bias is not None:
        bias = bias.expand(*q.shape[:3], longest[1]).contiguous()
    with conversion():
        q, k, v = (unit_last_stride(each.transpose(1, 2).contiguous()) for each in (q, k, v))
    rest = (longest, scale, causal, window, alibi_slopes, sinks, return_lse, bias)
    if is_recent():
        result = prefill((q, k, v), (None, None), *rest)
    else:  # earlier releases document packed sequences only
        starts = multiples(batch + 1, q, longest[0]), multiples(batch + 1, q, longest[1])
        result = prefill((q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)), starts, *rest)

    def heads_first(each: Tensor, *width: int) -> Tensor:
        return each.reshape(*q.shape[:3], *width).transpose(1, 2)

    if isinstance(result, tuple):
        return heads_first(result[0], v.shape[-1]), heads_first(result[1])
    return heads_first(result, v.shape[-1])


def _read_lengths(cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, causal: bool, window: Window) -> None:
    queries, keys = lengths_of(cu_seqlens_q), lengths_of(cu_seqlens_k)
    assume_for_lengths(queries, keys, causal, window)
    remember_maxima(queries=queries, keys=keys)


@backend.kernel(
    "attention_varlen", dtypes=FLOATS, backward=False, calls="flash_attention", prepare=_read_lengths
)
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    tensors = dense_rows(q), dense_rows(k), dense_rows(v)
    starts = int32(cu_seqlens_q), int32(cu_seqlens_k)
    longest = maximum("queries", len(q)), maximum("keys", len(k))
    return prefill(tensors, starts, longest, scale, causal, window, alibi_slopes, sinks, return_lse)


def _look_for_empty_parts(lse_a: Tensor, lse_b: Tensor) -> None:
    if lse_a.isinf().any():
        assume("update_out_and_lse takes -inf in the first lse, though its documented formula then gives NaN")
    if lse_b.isinf().any():
        assume("update_out_and_lse takes -inf in the second lse")


@backend.kernel("merge_attention", dtypes=FLOATS, calls="update_out_and_lse", prepare=_look_for_empty_parts)
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    out, lse = fresh(out_a[None]), fresh(lse_a.T[None])
    find("update_out_and_lse")(out, lse, dense(out_b[None]), dense(lse_b.T[None]))
    return out[0], lse[0].T
