"""Attention over paged caches, and writing to them. FlashInfer lists all sequences' pages end to end."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.flash_attention import Window, cumulative
from .._shared.layouts import fresh, unit_last_stride
from .._shared.vendor_library import require
from .base import kernel
from .planning import attend, operand_options, score_options, wrappers

_DECODE, _PREFILL = "BatchDecodeWithPagedKVCacheWrapper", "BatchPrefillWithPagedKVCacheWrapper"
_SINKS, _LATENT = "BatchAttentionWithAttentionSinkWrapper", "BatchMLAPagedAttentionWrapper"

_cache_scales: dict[str, float] = {}


def _page_lists(block_table: Tensor, seq_lens: Tensor, block: int) -> tuple[Tensor, Tensor, Tensor]:
    """Where each sequence's pages start in the list, the list, and the tokens in each last page."""
    require(len(seq_lens), "a plan needs at least one sequence")
    pages = (seq_lens + block - 1) // block
    used = torch.arange(block_table.shape[1], device=pages.device) < pages[:, None]
    return cumulative(pages), block_table[used], seq_lens - (pages - 1).clamp_min(0) * block


def _one_query_each(q: Tensor) -> Tensor:
    return torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)


def plan_paged(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    cu_seqlens_q: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> None:
    options = operand_options(q, k_cache, v_cache) | {"page_size": k_cache.shape[1]}
    options |= score_options(scale, True, window, alibi_slopes, softcap, return_lse)
    lists = _page_lists(block_table, seq_lens, k_cache.shape[1])
    names, lengths = (
        ("indptr", "indices", "last_page_len"),
        (len(seq_lens) + 1, block_table.numel(), len(seq_lens)),
    )
    if cu_seqlens_q is None and sinks is None:
        del options["causal"]
        buffers = {f"paged_kv_{name}_buffer": length for name, length in zip(names, lengths, strict=True)}
        tables = dict(zip(names, lists, strict=True))
        wrappers.plan(_DECODE, q, tables, buffers, options | {"head_dim": q.shape[-1]}, use_tensor_cores=True)
    else:
        tables = {f"paged_kv_{name}": table for name, table in zip(names, lists, strict=True)}
        buffers = {f"{name}_buf": length for name, length in zip(tables, lengths, strict=True)}
        tables["qo_indptr"] = _one_query_each(q) if cu_seqlens_q is None else unit_last_stride(cu_seqlens_q)
        buffers["qo_indptr_buf"] = len(seq_lens) + 1
        options["head_dim_qk"] = q.shape[-1]
        if sinks is None:
            wrappers.plan(_PREFILL, q, tables, buffers, options)
        else:
            # The other wrappers have a `sinks` argument too, but on Ampere and Hopper 0.6 ignores it.
            plain = all(each is None for each in (alibi_slopes, softcap, k_scale))
            require(plain, "the kernel with sinks takes no ALiBi, softcap or scaled cache")
            variant = {
                name: options[name] for name in ("q_data_type", "kv_data_type", "head_dim_qk", "window_left")
            }
            wrappers.plan(_SINKS, q, tables, buffers, options, head_dim_vo=q.shape[-1], **variant)
    _cache_scales.clear()
    if k_scale is not None and v_scale is not None:
        _cache_scales.update(k_scale=float(k_scale), v_scale=float(v_scale))
        wrappers.no_graph = (
            "FlashInfer takes a cache's scales as numbers on the host, which a graph would keep"
        )


def _alike(k_cache: Tensor, v_cache: Tensor) -> tuple[Tensor, Tensor]:
    """The kernels keep one set of strides for both."""
    ready = k_cache.stride() == v_cache.stride() and k_cache.stride(-1) == 1
    return (k_cache, v_cache) if ready else (fresh(k_cache), fresh(v_cache))


def _attend(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, scale: float, sinks: Tensor | None, lse: bool
) -> Any:
    for_sinks = () if sinks is None else (sinks.contiguous(), scale)
    return attend(unit_last_stride(q), _alike(k_cache, v_cache), *for_sinks, return_lse=lse, **_cache_scales)


@kernel("paged_attention", f"{_DECODE} or {_SINKS}", prepare=plan_paged)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> Any:
    return _attend(q, k_cache, v_cache, scale, sinks, return_lse)


@kernel("paged_prefill", f"{_PREFILL} or {_SINKS}", prepare=plan_paged)
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    scale: float,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    **planned: Any,
) -> Any:
    return _attend(q, k_cache, v_cache, scale, sinks, return_lse)


def _plan_latent(
    q: Tensor, lists: tuple[Tensor, Tensor, Tensor], most_pages: int, block: int, scale: float, v_dim: int
) -> None:
    require(
        (v_dim, q.shape[-1]) == (512, 576), "latent attention takes 512 value channels and 64 rotary ones"
    )
    require(len(q), "a plan needs at least one sequence")
    if not lists[2].all():
        assume("latent attention gives zeros for a query that has no keys")
    tables = dict(
        zip(("qo_indptr", "kv_indptr", "kv_indices", "kv_len_arr"), (_one_query_each(q), *lists), strict=True)
    )
    buffers = {name: len(table) for name, table in tables.items()} | {"kv_indices": most_pages}
    sizes = {
        "num_heads": q.shape[1],
        "head_dim_ckv": v_dim,
        "head_dim_kpe": q.shape[2] - v_dim,
        "page_size": block,
    }
    options = {**sizes, "causal": False, "sm_scale": scale, "q_data_type": q.dtype, "kv_data_type": q.dtype}
    wrappers.plan(_LATENT, q, tables, buffers, options)


def _attend_latent(q: Tensor, cache: Tensor, v_dim: int, return_lse: bool) -> Any:
    (q_nope, q_pe), (ckv, kpe) = (unit_last_stride(each).tensor_split([v_dim], -1) for each in (q, cache))
    return attend(q_nope=q_nope, q_pe=q_pe, ckv_cache=ckv, kpe_cache=kpe, return_lse=return_lse)


def plan_latent(
    q: Tensor, cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float, v_dim: int
) -> None:
    starts, pages, _ = _page_lists(block_table, seq_lens, cache.shape[1])
    _plan_latent(
        q, (starts, pages, unit_last_stride(seq_lens)), block_table.numel(), cache.shape[1], scale, v_dim
    )


@kernel("mla_decode", _LATENT, prepare=plan_latent)
def mla_decode(q: Tensor, cache: Tensor, v_dim: int, return_lse: bool = False, **planned: Any) -> Any:
    return _attend_latent(q, cache, v_dim, return_lse)


def plan_sparse(q: Tensor, indices: Tensor, scale: float, v_dim: int) -> None:
    """Each row is a page of one token."""
    listed = indices != -1
    counts = listed.sum(-1, dtype=torch.int32)
    _plan_latent(q, (cumulative(counts), indices[listed], counts), indices.numel(), 1, scale, v_dim)


@kernel("sparse_attention", _LATENT, prepare=plan_sparse)
def sparse_attention(q: Tensor, kv: Tensor, v_dim: int, **planned: Any) -> Any:
    return _attend_latent(q, kv[:, None], v_dim, return_lse=False)


def refuse_padding(slots: Tensor) -> None:
    require((slots >= 0).all(), "append_paged_kv_cache cannot skip a token")


@kernel("kv_cache_write", "append_paged_kv_cache", prepare=refuse_padding)
def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    import flashinfer

    require(k.shape[-1] in (64, 128, 256, 512), "the head size must be 64, 128, 256 or 512")
    caches, (blocks, block) = _alike(k_cache, v_cache), k_cache.shape[:2]
    # The whole cache stands as one sequence, in which a slot is a position.
    positions = slots.int().contiguous()
    pages, ends = (torch.arange(count, dtype=torch.int32, device=k.device) for count in (blocks, 2))
    operands = unit_last_stride(k), unit_last_stride(v), torch.zeros_like(positions), positions
    flashinfer.append_paged_kv_cache(*operands, caches, pages, ends * blocks, pages.new_full((1,), block))
    return caches
