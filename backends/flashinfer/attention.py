"""Attention over keys that lie in one run, and merging two parts of an attention."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import conversion

from .._shared.layouts import dense, unit_last_stride
from .._shared.sdpa_conversion import Window, query_positions, visible_keys
from .._shared.vendor_library import require
from .base import kernel
from .planning import attend, natural_log, operand_options, score_options, wrappers

_RAGGED = "BatchPrefillWithRaggedKVCacheWrapper"


def _plan(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts: tuple[Tensor, Tensor],
    options: dict[str, Any],
    mask: Tensor | None = None,
) -> None:
    queries, keys = (each.diff() for each in starts)
    options |= operand_options(q, k, v) | {"head_dim_qk": q.shape[-1], "head_dim_vo": v.shape[-1]}
    require(len(queries), "a plan needs at least one sequence")
    require(
        not options["causal"] or (queries <= keys).all(), "the causal kernel takes no more queries than keys"
    )
    tables = {"qo_indptr": unit_last_stride(starts[0]), "kv_indptr": unit_last_stride(starts[1])}
    buffers = dict.fromkeys(("qo_indptr_buf", "kv_indptr_buf"), len(queries) + 1)
    if mask is not None:
        tables["custom_mask"] = mask.flatten()
        buffers.update(
            custom_mask_buf=len(mask) * math.ceil(mask[0].numel() / 8), mask_indptr_buf=len(mask) + 1
        )
    wrappers.plan(_RAGGED, q, tables, buffers, options)


def plan_dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    mask: Tensor | None,
    return_lse: bool = False,
) -> None:
    if mask is not None:
        require(mask.dim() < 3 or mask.shape[-3] == 1, "all heads share one mask")
        # A mask replaces the kernel's causal one.
        visible = visible_keys(query_positions(q, k), k.shape[2], causal, window, mask)
        assert visible is not None
        mask, causal, window = visible.expand(len(q), 1, q.shape[2], k.shape[2]), False, None
    sequence = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
    starts = sequence * q.shape[2], sequence * k.shape[2]
    options = score_options(scale, causal, window, alibi_slopes, softcap, return_lse)
    _plan(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), starts, options, mask)


@kernel("attention", _RAGGED, prepare=plan_dense)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    mask: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    def batched(packed: Tensor) -> Tensor:
        return torch.unflatten(packed, 0, (len(q), q.shape[2])).transpose(1, 2)

    operands = (unit_last_stride(each.transpose(1, 2).flatten(0, 1)) for each in (q, k, v))
    result = attend(*operands, return_lse=return_lse)
    return tuple(map(batched, result)) if return_lse else batched(result)


def plan_packed(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    return_lse: bool = False,
) -> None:
    options = score_options(scale, causal, window, alibi_slopes, softcap, return_lse)
    _plan(q, k, v, (cu_seqlens_q, cu_seqlens_k), options)


@kernel("attention_varlen", _RAGGED, prepare=plan_packed)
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
    softcap: float | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Any:
    return attend(*map(unit_last_stride, (q, k, v)), return_lse=return_lse)


@kernel("merge_attention", "merge_state")
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    import flashinfer

    require(out_a.shape[-1] in (64, 128, 256, 512), "the head size must be 64, 128, 256 or 512")
    with conversion():
        lse_a, lse_b = lse_a / math.log(2), lse_b / math.log(2)
    out, lse = flashinfer.merge_state(*map(dense, (out_a, lse_a, out_b, lse_b)))
    return out, natural_log(lse)
