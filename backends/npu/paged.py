"""Attention over a paged KV cache, and writing to one."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Unsupported, assume, conversion

from .._shared.ascend import fused_infer
from .._shared.ascend.chips import function, has
from .._shared.ascend.fused_infer import Result
from .._shared.ascend.fusion_attention import Window
from .._shared.ascend.graphs import require_no_capture
from .._shared.ascend.paged_decode import decode_arguments
from .._shared.vendor_library import first_line, require

LATENT, ROPE = 512, 64


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
) -> Tensor:
    kernel = function("npu_incre_flash_attention")
    require_no_capture("new lengths for npu_incre_flash_attention")
    require(q.numel(), "npu_incre_flash_attention takes no empty batch")
    lengths = seq_lens.tolist()
    y: Tensor = kernel(
        q.flatten(1).unsqueeze(1),
        k_cache.flatten(2),
        v_cache.flatten(2),
        actual_seq_lengths=lengths,
        scale_value=scale,
        **decode_arguments(q, k_cache, block_table, seq_lens, lengths, window, alibi_slopes),
    )
    return y.reshape(q.shape)


def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> Result:
    return fused_infer.packed_attention(q, k_cache, v_cache, block_table, scale, window, sinks, return_lse)


def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Result:
    (q_latent, q_rope), (latent, k_rope) = split_latent(q, cache, v_dim)
    if cache.shape[1] not in (16, 128):
        assume("MLA takes any block size that 16 divides, as the manual says; older source has 16 and 128")
    if 0 in fused_infer.step.key_counts:
        assume("MLA gives zeros for a sequence with no keys, and +inf as its log-sum-exp")
    options = fused_infer.packed_arguments(q, latent.unsqueeze(2), block_table, None)
    options |= {"query_rope": q_rope, "key_rope": k_rope}
    result = fused_infer.attend(q_latent, latent, latent, q_latent.shape, scale, return_lse, options)
    if not return_lse:
        return result
    y, lse = result
    with conversion():  # The manual's mark for an invalid row is +inf.
        return y, lse.masked_fill(lse.isposinf() & (seq_lens == 0)[:, None], float("-inf"))


@conversion()
def split_latent(q: Tensor, rows: Tensor, v_dim: int) -> list[list[Tensor]]:
    """Ascend keeps the latent and the rotary channels in two dense tensors."""
    require((v_dim, q.shape[2]) == (LATENT, LATENT + ROPE), "MLA takes 512 latent and 64 rotary channels")
    require(q.shape[1] in (1, 2, 4, 8, 16, 32, 64, 128), "MLA takes a power of two of heads, up to 128")
    return [[part.contiguous() for part in each.split([LATENT, ROPE], -1)] for each in (q, rows)]


def note_padding(slots: Tensor) -> None:
    if (slots < 0).any():
        assume("the cache's writer skips slot -1: vllm-ascend relies on it, but the manual is silent")


def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    # The manual allows contiguous tensors only.
    k, v, k_cache, v_cache, slots = (each.contiguous() for each in (k, v, k_cache, v_cache, slots))
    if has("npu_scatter_pa_kv_cache", "cache_mode"):
        function("npu_scatter_pa_kv_cache")(k, v, k_cache, v_cache, slots, cache_mode="Norm")
        return k_cache, v_cache
    # Up to release 7.3, that function writes the NZ layout only, and vllm-ascend calls ATB's.
    kernel = function("_npu_reshape_and_cache")
    require(k.dtype != torch.float32, "_npu_reshape_and_cache takes no float32")
    try:
        kernel(k, v, k_cache, v_cache, slots.int())
    except OSError as error:
        raise Unsupported(
            f"_npu_reshape_and_cache needs Huawei's NNAL package: {first_line(error)}"
        ) from error
    return k_cache, v_cache
