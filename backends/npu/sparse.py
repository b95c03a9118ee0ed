"""Sparse attention and its indexer, and merging partial attention."""

from __future__ import annotations

from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import NEWER, family, function
from .._shared.ascend.fusion_attention import CAUSAL_MODE, DEFAULT_MODE
from .._shared.vendor_library import require
from .paged import split_latent

ABSORBED_MLA = 2  # attention_mode
WITH_LSE = 1  # update_type


def note_empty_lists(indices: Tensor) -> None:
    if (indices < 0).all(-1).any():
        assume("npu_sparse_flash_attention gives zeros for a query with no valid index")


def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    kernel = function("npu_sparse_flash_attention", needs="attention_mode")
    (q_latent, q_rope), (latent, k_rope) = split_latent(q, kv, v_dim)
    require(indices.numel() and kv.numel(), "npu_sparse_flash_attention takes no empty tensor")
    indices = indices.sort(descending=True).values  # the kernel stops at the first -1
    latent = latent[None, :, None]
    y: Tensor = kernel(
        q_latent[None],
        latent,
        latent,
        indices[None, :, None].contiguous(),
        scale,
        query_rope=q_rope[None],
        key_rope=k_rope[None, :, None],
        sparse_mode=DEFAULT_MODE,  # by default it is causal too
        attention_mode=ABSORBED_MLA,
    )[0]
    return y[0]


def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    kernel = function("npu_lightning_indexer")
    require(family() not in NEWER, "on the 950, npu_lightning_indexer takes no float32 weights")
    require(q.shape[2] == 128 and q.shape[1] <= 64, "npu_lightning_indexer takes up to 64 heads of size 128")
    require(q.numel() and k.numel(), "npu_lightning_indexer takes no empty tensor")
    require(
        top <= 2048 or (top <= 8192 and top % 1024 == 0),
        "npu_lightning_indexer picks up to 2048 keys, or a multiple of 1024 up to 8192",
    )
    if top > len(k) - len(q) + 1:
        assume("npu_lightning_indexer fills spare places with -1, as vllm-ascend expects")
    operands = (each.contiguous() for each in (q[None], k[None, :, None], weights[None]))
    ids: Tensor = kernel(*operands, sparse_count=top, sparse_mode=CAUSAL_MODE)[0]
    return ids[0, :, 0]


def note_empty_parts(lse_a: Tensor, lse_b: Tensor) -> None:
    if (lse_a.isinf() & lse_b.isinf()).any():
        assume("two empty parts merge to zeros, though CANN's source gives NaN for them")


def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    kernel = function("npu_attention_update")
    size = out_a.shape[2]
    require(size % 8 == 0 and size <= 512, "npu_attention_update takes head sizes that 8 divides, up to 512")
    sums = [each.flatten().contiguous() for each in (lse_a, lse_b)]
    out, lse = kernel(sums, [each.flatten(0, 1).contiguous() for each in (out_a, out_b)], WITH_LSE)
    return out.view(out_a.shape), lse.view(lse_a.shape)
