from __future__ import annotations

import dataclasses
import math

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Built,
    CaseSettings,
    Data,
    Flag,
    Normal,
    Op,
    Operand,
    Rows,
    Size,
    Stream,
)

from . import _fp8_cache as fp8
from . import _work

op = Op(
    "kv_cache_write",
    family="serving_attention",
    shapes={
        "tokens": Rows(),
        "kv_heads": Size(longest=256),
        "head_dim": Size(longest=777, common=(80, 128)),
        "block": Size(16, longest=256, common=(32, 128)),
    },
    # `skipped` makes some slots -1.
    params={"skipped": Flag(), **fp8.PARAMS},
    opt_in=("k_scale", "v_scale"),
    outputs=("k_cache", "v_cache"),
    updates=("k_cache", "v_cache"),
    output_dtypes=lambda case: dict.fromkeys(("k_cache", "v_cache"), fp8.CODES) if case.k_scale else {},
    exact=lambda case: True,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    new = (case.tokens, case.kv_heads, case.head_dim)
    pool = (case.tokens // case.block + 3, case.block, case.kv_heads, case.head_dim)

    def slots(stream: Stream) -> Tensor:
        chosen = stream.permutation(pool[0] * case.block)[: case.tokens]
        # Slot 0 is as real as any other.
        if case.tokens > 2 and 0 not in chosen:
            chosen[2] = 0
        if case.skipped:
            chosen[1::3] = -1
        return chosen

    def with_nan(operand: Operand) -> Operand:
        def edit(values: Tensor, stream: Stream) -> Tensor:
            values = operand.edit(values, stream) if operand.edit else values
            values[1::3] = math.nan
            return values

        return dataclasses.replace(operand, edit=edit, expandable=False)

    k, v, scales = fp8.new_rows(case, Data(new), Data(new))
    # Only here, since the cases without scales must keep their released inputs.
    if case.skipped and case.k_scale:
        k, v = with_nan(k), with_nan(v)
    cache = Normal(pool, dtype=fp8.CODES if case.k_scale else None)
    return {
        "k": k,
        "v": v,
        "k_cache": cache,
        "v_cache": cache,
        "slots": Built((case.tokens,), slots, dtype=torch.int64, expandable=False),
        **scales,
    }


op.constraint(fp8.scales_come_together)


@op.reference
def kv_cache_write(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if k_scale is not None and v_scale is not None:
        k, v = fp8.nearest_codes(k / k_scale), fp8.nearest_codes(v / v_scale)
    kept = slots != -1
    where = (slots[kept] // k_cache.shape[1], slots[kept] % k_cache.shape[1])
    return k_cache.index_put(where, k[kept]), v_cache.index_put(where, v[kept])


op.work(_work.kv_cache_write)
