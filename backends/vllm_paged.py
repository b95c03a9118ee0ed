"""vLLM's own PagedAttention kernel and its cache layout, which newer releases have replaced."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend

from ._shared.layouts import dense, dense_rows
from ._shared.vendor_library import refusals, require
from ._shared.vllm_releases import FLOATS, OPS, ops, unit_scale, write_cache

backend = Backend(
    "vllm_paged",
    extends="vllm",
    inherit=[],
    description="vLLM's PagedAttention kernel and its cache write",
    libraries=["vllm"],
)


def _split_caches(k_cache: Tensor, v_cache: Tensor) -> tuple[Tensor, Tensor]:
    """K as [blocks,H,D/x,block,x], where x elements are 16 bytes, and V as [blocks,H,D,block]."""
    lanes = 16 // k_cache.element_size()
    require(k_cache.shape[-1] % lanes == 0, "a head must fill a whole number of 16-byte vectors")
    keys = k_cache.unflatten(-1, (-1, lanes)).permute(0, 2, 3, 1, 4)
    return keys.contiguous(), v_cache.permute(0, 2, 3, 1).contiguous()


@backend.kernel("paged_attention", dtypes=FLOATS, calls=f"{OPS}.paged_attention_v1")
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    alibi_slopes: Tensor | None = None,
) -> Tensor:
    require(hasattr(ops(), "paged_attention_v1"), "this vLLM no longer has paged_attention_v1")
    _, block_size, kv_heads, _ = k_cache.shape
    longest = max(seq_lens.tolist(), default=0)
    require(longest <= 8192, "vLLM uses paged_attention_v1 for up to 8,192 keys")
    out, one = q.new_empty(q.shape), unit_scale(ops().paged_attention_v1, q)
    with refusals("Unsupported head size", "Unsupported block size"):
        ops().paged_attention_v1(
            out,
            dense_rows(q),
            *_split_caches(k_cache, v_cache),
            kv_heads,
            scale,
            block_table.contiguous(),
            seq_lens.contiguous(),
            block_size,
            longest,
            dense(alibi_slopes),
            "auto",
            one,
            one,
        )
    return out


@backend.kernel("kv_cache_write", dtypes=FLOATS, calls=f"{OPS}.reshape_and_cache")
def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    require(not k.is_cpu, "vLLM's CPU build has no PagedAttention cache")
    keys, values = _split_caches(k_cache, v_cache)
    write_cache(ops().reshape_and_cache, (k, v), (keys, values), slots)
    return keys.permute(0, 3, 1, 2, 4).flatten(3), values.permute(0, 3, 1, 2)
