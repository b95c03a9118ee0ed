"""DeepSeek's attention on a latent cache: dense, sparse, and the indexer that picks the rows."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import assume, conversion

from .._shared.flash_attention import capability
from .._shared.layouts import aligned, fresh, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import OPS, entry, imported, require_recent
from .attention import flash, paged_lengths
from .base import kernel, row_numbers

DEEPSEEK = (576, 512)  # the widths of a row, and of its value
_FLASH_MLA = "vllm.v1.attention.ops.flashmla"
_CUTLASS_HEADS = _CUTLASS_BLOCK = 128


def compute_units(tensor: Tensor) -> int:
    return int(imported("vllm.utils.platform_utils.num_compute_units")(tensor.device.index))


@kernel(
    "mla_decode",
    calls="flash_attn_varlen_func, sm100_cutlass_mla_decode or decode_attention_fwd",
)
def mla_decode(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Any:
    """Hopper and Blackwell have a kernel for DeepSeek's sizes. All else is served by the Triton kernel."""
    require_recent()
    require(q.element_size() == 2, "on a GPU, vLLM's latent attention takes float16 and bfloat16")
    generation = capability() // 10 if (q.shape[-1], v_dim) == DEEPSEEK and len(q) else None
    if generation == 9:
        rows = cache.unsqueeze(-2)
        parts = {"q": q[..., v_dim:], "k": rows[..., v_dim:], "q_v": unit_last_stride(q)[..., :v_dim]}
        lengths = paged_lengths(q, cache, block_table, seq_lens)
        return flash(3, return_lse, **parts, v=rows[..., :v_dim], **lengths, softmax_scale=scale, causal=True)
    if generation == 10 and cache.shape[1] == _CUTLASS_BLOCK and q.shape[1] <= _CUTLASS_HEADS:
        out, lse = _cutlass_mla(q, cache, block_table, seq_lens, scale, v_dim)
        return (out, lse) if return_lse else out
    return triton_mla(q, cache, block_table, seq_lens, scale, v_dim, return_lse)


def _cutlass_mla(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> tuple[Tensor, Tensor]:
    batch, heads, _ = q.shape
    latent, rotary = map(fresh, F.pad(q, (0, 0, 0, _CUTLASS_HEADS - heads)).tensor_split([v_dim], -1))
    out, lse = torch.empty_like(latent), q.new_empty(batch, _CUTLASS_HEADS, dtype=torch.float32)
    any_splits = -1
    size = imported(f"{OPS}.sm100_cutlass_mla_get_workspace_size")(
        block_table.shape[1] * _CUTLASS_BLOCK, batch, compute_units(q), any_splits
    )
    paging = (cache.contiguous(), seq_lens.contiguous(), block_table.contiguous())
    workspace = q.new_empty(size, dtype=torch.uint8)
    entry(f"{OPS}.sm100_cutlass_mla_decode")(out, lse, latent, rotary, *paging, workspace, scale, any_splits)
    return out[:, :heads], lse[:, :heads]


def triton_mla(
    q: Tensor,
    cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    v_dim: int,
    return_lse: bool = False,
) -> Any:
    rotary = q.shape[-1] - v_dim
    require(cache.shape[1] % 16 == 0, "vLLM's block size must be a multiple of 16")
    require(v_dim.bit_count() == 1, "the Triton kernel's latent width is a power of two")
    require(v_dim >= 16 and (rotary == 0 or rotary > 8), "Triton's products are at least 16 wide")
    splits = imported("vllm.v1.attention.backends.mla.triton_mla._compute_num_kv_splits")(
        block_table.shape[1] * cache.shape[1], compute_units(q)
    )
    out, lse = q.new_zeros(*q.shape[:2], v_dim), q.new_zeros(q.shape[:2], dtype=torch.float32)
    partial = lse.new_empty(*q.shape[:2], splits, v_dim + 1)
    rows = unit_last_stride(cache).unsqueeze(2)
    entry("vllm.v1.attention.ops.triton_decode_attention.decode_attention_fwd")(
        *(unit_last_stride(q), rows, rows[..., :v_dim], out, lse),
        *(unit_last_stride(block_table), seq_lens.contiguous(), partial, splits, scale, cache.shape[1]),
        is_mla=True,
    )
    return (out, lse) if return_lse else out


@kernel("sparse_attention", dtypes=["bfloat16"], calls="flash_mla_sparse_fwd")
def sparse_attention(q: Tensor, kv: Tensor, indices: Tensor, scale: float, v_dim: int) -> Tensor:
    require(*imported(f"{_FLASH_MLA}.is_flashmla_sparse_supported")())
    heads = q.shape[1]
    require((q.shape[-1], v_dim) == DEEPSEEK, "FlashMLA takes rows of 576 with values of 512")
    require(heads <= 128 and q.numel() and kv.numel(), "FlashMLA takes 1 to 128 heads, and no empty tensor")
    assume("FlashMLA gives zeros for a token that lists no row")
    # As vLLM does, fill up the kernel's tiles of heads and of indices.
    queries = F.pad(q, (0, 0, 0, -heads % 64))
    listed = F.pad(indices, (0, -indices.shape[1] % 128), value=-1)
    operands = (aligned(queries), aligned(kv).unsqueeze(1), aligned(listed).unsqueeze(1))
    out: Tensor = entry(f"{_FLASH_MLA}.flash_mla_sparse_fwd")(*operands, scale, v_dim)[0]
    return out[:, :heads]


@kernel("sparse_indexer", calls="fp8_fp4_mqa_logits and top_k_per_row_prefill")
def sparse_indexer(q: Tensor, k: Tensor, weights: Tensor, top: int) -> Tensor:
    has_deep_gemm = capability() // 10 in (9, 10) and imported("vllm.utils.import_utils.has_deep_gemm")()
    require(has_deep_gemm, "the indexer needs DeepGEMM, on compute capability 9 or 10")
    require(q.shape[1] in (32, 64) and q.shape[2] == 128, "the indexer takes 32 or 64 heads of 128")
    require(0 < len(q) <= len(k), "each of the indexer's queries is among its keys")
    with conversion():
        q_codes, k_codes = (fresh(each.to(torch.float8_e4m3fn)) for each in (q, k))
        is_exact = torch.equal(q_codes.to(q.dtype), q) and torch.equal(k_codes.to(k.dtype), k)
        ends = row_numbers(q) + (len(k) - len(q) + 1)
    require(is_exact, "the indexer takes q and k in float8")
    starts, k_scales = torch.zeros_like(ends), weights.new_ones(len(k))
    scores = entry("vllm.utils.deep_gemm.fp8_fp4_mqa_logits")(
        (q_codes, None), (k_codes, k_scales), aligned(weights), starts, ends, len(k)
    )
    ids = ends.new_full((len(q), top), -1)
    entry(f"{OPS}.top_k_per_row_prefill")(scores, starts, ends, ids, len(q), *scores.stride(), top)
    return ids
