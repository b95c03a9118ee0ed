"""Rotary tables, and their use on the heads of queries and keys."""

from __future__ import annotations

from .._decoder import Rotary
from .writer import CACHED, Writer


def tables(write: Writer, name: str, rotary: Rotary) -> None:
    for table in rotary.tables:
        write.plan.add("rope_table", name, {"tokens": CACHED, "dim": rotary.dim}, params=table)


def rotation(write: Writer, name: str, heads: list[int], head_dim: int, rotary: Rotary) -> None:
    sizes = {"heads": heads, "head_dim": head_dim} | (
        {"rotary_dim": rotary.dim} if rotary.dim != head_dim else {}
    )
    write.by_sequence("rope", name, sizes, params={"interleaved": rotary.interleaved, "batched_tables": True})
