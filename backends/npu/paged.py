"""Decoding over a paged KV cache, and writing to it."""

from __future__ import annotations

from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import function
from .._shared.ascend.fusion_attention import Window
from .._shared.ascend.paged_decode import decode_arguments


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
) -> Tensor:
    kernel = function("npu_incre_flash_attention")
    lengths = seq_lens.tolist()
    y: Tensor = kernel(
        q.flatten(1).unsqueeze(1),
        k_cache.flatten(2),
        v_cache.flatten(2),
        block_table=block_table,
        actual_seq_lengths=lengths,
        scale_value=scale,
        **decode_arguments(q, k_cache, block_table, lengths, window),
    )
    return y.reshape(q.shape)


def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    kernel = function("npu_scatter_pa_kv_cache", needs="cache_mode")
    if (slots.cpu() < 0).any():
        assume("npu_scatter_pa_kv_cache skips slot -1: vllm-ascend relies on it, but the manual is silent")
    # The manual allows contiguous tensors only.
    k, v, k_cache, v_cache, slots = (each.contiguous() for each in (k, v, k_cache, v_cache, slots))
    kernel(k, v, k_cache, v_cache, slots, cache_mode="Norm")
    return k_cache, v_cache
