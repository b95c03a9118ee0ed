"""Faults in attention over a paged cache."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.planting import GITHUB, Planter
from .._shared.types import HALVES
from .kernels import CORRECT, attention, tiled_paged_attention
from .ops import paged, slots_of
from .scores import sequence_scores

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)


@catalogue.fault(
    "paged_attention",
    "unused slots get weight zero instead of being skipped",
    report=GITHUB + "vllm-project/vllm/pull/53856",
)
def _zero_times_junk(**true: Any) -> Tensor:
    last = true["block_table"].gather(1, (true["seq_lens"][:, None].long() - 1) // true["v_cache"].shape[1])
    junk = true["v_cache"][last[:, 0]].mul(0).sum((1, 2))
    y: Tensor = paged(attention)(**true) + junk[:, None]
    return y


plant.misled(
    "paged_attention", "pages are read in sorted order", lambda x: {"block_table": x.block_table.sort()[0]}
)
plant.misled(
    "paged_attention",
    "a length that fills its last page loses a key",
    lambda true: {"seq_lens": true.seq_lens - (true.seq_lens % true.k_cache.shape[1] == 0).int()},
)
plant.misled(
    "paged_attention",
    "page numbers are held in 8 bits",
    lambda true: {"block_table": true.block_table % 256},
    when=lambda case: case.batch * case.seq > 256 * case.block,
)
plant.misled(
    "paged_attention",
    "the window starts on a page's edge",
    lambda true: {"window": (true.window[0] | (true.k_cache.shape[1] - 1), -1)},
    when=lambda case: case.window_left,
)


@plant.reported("paged_attention", "pages over 256 slots repeat their first tile", "ROCm/aiter/pull/1840")
def page_offset_lost(q: Tensor, k_cache: Tensor, v_cache: Tensor, **rest: Any) -> Tensor:
    if k_cache.shape[1] > 256:
        rows = torch.arange(k_cache.shape[1]) % 256
        k_cache, v_cache = k_cache[:, rows], v_cache[:, rows]
    return tiled_paged_attention(q, k_cache, v_cache, **rest)


@plant.reported("paged_attention", "the window loses its oldest key", "sgl-project/sglang/pull/32087")
def short_window(window: tuple[int, int] | None = None, **call: Any) -> Tensor:
    left, right = window or (-1, -1)
    return tiled_paged_attention(window=(left - (left > 0), right), **call)


@plant.reported(
    "paged_attention",
    "only whole tiles of a large block are read",
    "tile-ai/TileOPs/pull/1787",
    when=lambda case: case.block > 128,
)
def block_tails(k_cache: Tensor, v_cache: Tensor, seq_lens: Tensor, **call: Any) -> Tensor:
    block = k_cache.shape[1]
    read = block - block % min(128, block)
    seq_lens = seq_lens // block * read + (seq_lens % block).clamp(max=read)
    return tiled_paged_attention(
        k_cache=k_cache[:, :read], v_cache=v_cache[:, :read], seq_lens=seq_lens, **call
    )


@plant.reported(
    "paged_attention",
    "block numbers keep 16 bits",
    "ROCm/ATOM/issues/702",
    when=lambda case: case.batch * case.seq > 65536,
)
def narrow_block_numbers(block_table: Tensor, **call: Any) -> Tensor:
    return tiled_paged_attention(block_table=block_table & 0xFFFF, **call)


@plant.reported(
    "paged_attention",
    "big pages: 4096 keys and the last page",
    "flashinfer-ai/flashinfer/issues/4347",
    when=lambda case: case.block > 128,
    dtypes=HALVES,
)
def lost_middle_pages(block_table: Tensor, seq_lens: Tensor, **rest: Any) -> Any:
    block = rest["k_cache"].shape[1]
    kept = math.ceil(4096 / block)
    if block > 128 and block_table.shape[1] > kept:
        lost = ((seq_lens.long() - 1) // block - kept).clamp(min=0)
        block_table, seq_lens = block_table.clone(), seq_lens - lost * block
        block_table[:, kept] = block_table[torch.arange(len(lost)), kept + lost]
    return tiled_paged_attention(block_table=block_table, seq_lens=seq_lens, **rest)


def _reduced_scores(
    reduce: Callable[[Tensor, int], Tensor],
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    **options: Any,
) -> Tensor:
    """[B,Hq,1]: each row of scores reduced to one number, 0 for an empty sequence."""
    result, block = torch.zeros(*q.shape[:2], 1), k_cache.shape[1]
    for row, length in enumerate(seq_lens.tolist()):
        if length:
            keys = k_cache[slots_of(block_table, block, row, torch.arange(length))]
            result[row, :, 0] = reduce(sequence_scores(q[row, None], keys, **options)[0], -1)
    return result


@plant.reported(
    "paged_attention", "the running peak starts at -50000", "flashinfer-ai/flashinfer/issues/4267"
)
def finite_sentinel(**call: Any) -> Tensor:
    # The peak is of products before their scale, unless a cap or slopes need the scale first.
    unit = 1.0 if call.get("softcap") or call.get("alibi_slopes") is not None else call["scale"]
    return tiled_paged_attention(**call).masked_fill(_reduced_scores(torch.amax, **call) < -5e4 * unit, 0)


@plant.reported("paged_attention", "the soft cap comes after the mask", "flashinfer-ai/flashinfer/pull/350")
def capped_mask(**call: Any) -> Tensor:
    out = tiled_paged_attention(**call)
    if not (cap := call.get("softcap")):
        return out
    # The rest of the last tile of 64 keys scores -cap, and its values are zeros.
    padding: Tensor = (-call["seq_lens"] % 64).log()[:, None, None] - cap
    return (out * (_reduced_scores(torch.logsumexp, **call) - padding).sigmoid()).to(out.dtype)
