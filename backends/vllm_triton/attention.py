"""The kernels of vLLM's TRITON_ATTN and TRITON_MLA attention backends."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._shared import triton_setup
from .._shared.flash_attention import Window, capability, window_size
from .._shared.layouts import dense, lengths_of, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import HALVES, entry, imported, write_cache
from ..vllm.attention import as_packed, merge_with, paged_lengths, writable
from ..vllm.latent_attention import triton_mla
from .base import kernel

_OPS = "vllm.v1.attention.ops"
_SEGMENTS = 16
_SMALLEST_GRID = 128  # below this many programs, a sequence is split into segments

kernel("mla_decode", dtypes=HALVES, calls="decode_attention_fwd")(triton_mla)


def require_float8() -> None:
    require(triton_setup.interpreted() or capability() >= 89, "Triton's float8 needs compute capability 8.9")


def _segments(q: Tensor, kv_heads: int) -> dict[str, Any]:
    most = _SMALLEST_GRID // kv_heads
    shape = (min(len(q), most), q.shape[1], _SEGMENTS)
    padded = 1 << (q.shape[2] - 1).bit_length()
    return {
        "seq_threshold_3D": most,
        "num_par_softmax_segments": _SEGMENTS,
        "softmax_segm_output": q.new_empty(*shape, padded, dtype=torch.float32),
        "softmax_segm_max": q.new_empty(shape, dtype=torch.float32),
        "softmax_segm_expsum": q.new_empty(shape, dtype=torch.float32),
    }


@kernel("paged_attention", calls="unified_attention")
@kernel("paged_prefill", calls="unified_attention")
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    cu_seqlens_q: Tensor | None = None,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> Tensor:
    require(q.shape[-1] >= 32, "vLLM's Triton attention takes head sizes from 32")
    if k_scale is not None:
        require_float8()
    modes, out = imported("vllm.v1.kv_cache_interface.KVQuantMode"), q.new_empty(q.shape)
    entry(f"{_OPS}.triton_unified_attention.unified_attention")(
        *(unit_last_stride(q), k_cache, v_cache, out),
        **paged_lengths(q, k_cache, block_table, seq_lens, cu_seqlens_q),
        **_segments(q, k_cache.shape[2]),
        softmax_scale=scale,
        causal=True,
        window_size=window_size(window),
        softcap=softcap or 0.0,
        alibi_slopes=dense(alibi_slopes),
        sinks=dense(sinks),
        kv_quant_mode=modes.NONE if k_scale is None else modes.FP8_PER_TENSOR,
        q_descale=None,
        k_descale=k_scale,
        v_descale=v_scale,
    )
    return out


@kernel("attention_varlen", calls="context_attention_fwd")
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    sinks: Tensor | None = None,
) -> Tensor:
    lengths, (left, right) = lengths_of(cu_seqlens_q), window_size(window)
    require(lengths == lengths_of(cu_seqlens_k), "the kernel for encoders has as many queries as keys")
    require(q.shape[-1] >= 32, "vLLM's Triton attention takes head sizes from 32")
    require(left != 0 and (causal or right != 0), "a window bound of 0 means no limit to this kernel")
    out = q.new_empty(q.shape)
    entry(f"{_OPS}.triton_prefill_attention.context_attention_fwd")(
        *map(unit_last_stride, (q, k, v)),
        out,
        b_start_loc=cu_seqlens_q.contiguous(),
        b_seq_len=torch.tensor(lengths, dtype=torch.int32, device=q.device),
        max_input_len=max(lengths, default=0),
        is_causal=causal,
        softmax_scale=scale,
        sliding_window_q=max(left, 0),
        sliding_window_k=max(right, 0),
        sinks=dense(sinks),
    )
    return out


@kernel("attention", calls="context_attention_fwd")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    sinks: Tensor | None = None,
) -> Any:
    return as_packed(attention_varlen, q, k, v, scale, causal, window, sinks)


@kernel("kv_cache_write", calls="triton_reshape_and_cache_flash")
def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    require(not triton_setup.interpreted(), "this function asks the GPU for its compute capability")
    if k_scale is not None:
        require_float8()
    caches = writable(k_cache, v_cache)
    write = entry(f"{_OPS}.triton_reshape_and_cache_flash.triton_reshape_and_cache_flash")
    write_cache(write, (k, v), caches, slots, k_scale, v_scale)
    return caches


@kernel("merge_attention", calls="merge_attn_states")
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> Any:
    merge = entry(f"{_OPS}.triton_merge_attn_states.merge_attn_states")
    return merge_with(merge, (out_a, out_b), (lse_a, lse_b))
