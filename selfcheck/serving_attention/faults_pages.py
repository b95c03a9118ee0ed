"""Faults in reading a paged cache through its block table."""

import math
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.memory import read_with
from .._shared.planting import GITHUB, Planter
from .kernels import CORRECT

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def _cache(true: Any) -> Tensor:
    cache: Tensor = true.cache if hasattr(true, "cache") else true.v_cache
    return cache


def _longest(case: Any) -> int:
    return int(case.shapes.get("seq") or case.context + case.seq_q)


def _consecutive_in_a_tile(true: Any) -> dict[str, Tensor]:
    column, pages = torch.arange(true.block_table.shape[1]), max(1, 64 // _cache(true).shape[1])
    return {
        "block_table": (true.block_table[:, column - column % pages] + column % pages) % len(_cache(true))
    }


def _consecutive_by_its_ends(true: Any) -> dict[str, Tensor]:
    table, column = true.block_table, torch.arange(true.block_table.shape[1])
    return {
        "block_table": torch.where(table[:, -1:] - table[:, :1] == column[-1], table[:, :1] + column, table)
    }


def _stride_from_the_longest(true: Any) -> dict[str, Tensor]:
    pages = math.ceil(max(true.seq_lens.tolist(), default=0) / _cache(true).shape[1])
    return {"block_table": read_with(true.block_table.contiguous().clone(), (pages, 1))}


def _one_owner(true: Any) -> dict[str, Tensor]:
    """As a kernel does that goes through the pool, and looks up each page's sequence."""
    table, row = true.block_table.long(), torch.arange(len(true.block_table))[:, None]
    live = torch.arange(table.shape[1]) * _cache(true).shape[1] < true.seq_lens[:, None]
    owner = torch.zeros(len(_cache(true)), dtype=torch.int64)
    owner[table[live]] = row.expand_as(table)[live]
    return {"seq_lens": true.seq_lens - (live & (owner[table] != row)).sum(1) * _cache(true).shape[1]}


def _zero_times_junk(true: Any) -> dict[str, Tensor]:
    last = (true.seq_lens[:, None].long() - 1).clamp_min(0) // _cache(true).shape[1]
    junk = _cache(true)[true.block_table.gather(1, last)].float().mul(0).flatten(1).sum(1)
    if hasattr(true, "cu_seqlens_q"):
        junk = junk.repeat_interleave(true.cu_seqlens_q.diff())
    return {"q": true.q + junk[:, None, None].to(true.q.dtype)}


for op in ("paged_prefill", "mla_decode"):
    plant.misled(op, "unused slots get weight zero instead of being skipped", _zero_times_junk)
    plant.misled(op, "a tile's pages are taken to be consecutive", _consecutive_in_a_tile)
    plant.misled(
        op,
        "a row whose ends fit is taken to be consecutive",
        _consecutive_by_its_ends,
        when=lambda case: case.pages == "ordered",
    )
    plant.misled(
        op,
        "the table's stride follows from the longest sequence",
        _stride_from_the_longest,
        when=lambda case: case.spare_pages,
    )
    plant.misled(op, "a page serves one sequence only", _one_owner, when=lambda case: case.pages == "shared")
    plant.misled(
        op, "page 0 is taken for padding", lambda true: {"block_table": true.block_table.clamp_min(1)}
    )
    plant.misled(
        op,
        "page numbers keep 16 bits",
        lambda true: {"block_table": true.block_table & 0xFFFF},
        when=lambda case: _longest(case) > 65536,
    )
    plant.misled(
        op,
        "past 512 keys, a length that fills its last page loses a key",
        lambda true: {
            "seq_lens": true.seq_lens
            - ((true.seq_lens % _cache(true).shape[1] == 0) & (true.seq_lens > 512)).int()
        },
        when=lambda case: _longest(case) > 512 and case.block > 1,
    )
    common.stale_options(op, "q", "seq_lens")

plant.misled(
    "mla_decode",
    "pages are taken to hold one row",
    lambda true: {"cache": true.cache[:, :1].expand_as(true.cache)},
    when=lambda case: case.block > 1 and (case.v_dim, case.rope_dim) == (512, 64),
    report=GITHUB + "ROCm/aiter/issues/3095",
)
