from __future__ import annotations

import dataclasses
import math

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, Built, CaseSettings, Data, Op, Operand, Rows, Size, Stream

from . import _attention_inputs as shared
from . import _fp8_cache as fp8
from . import _work
from ._attention import Result, Window, attend, from_pages, rearranged
from .rounding import attention as rounding
from .rounding.substitution import with_steps

op = Op(
    "paged_attention",
    family="serving_attention",
    shapes={
        "batch": Rows(longest=777),
        **shared.HEADS,
        # Of the longest sequence.
        "seq": Size(longest=33000),
        "head_dim": shared.HEAD_DIM,
        "block": Size(16, longest=256, common=(32, 128)),
    },
    params={**shared.SCORE_PARAMS, **shared.SOFTMAX_PARAMS, **fp8.PARAMS},
    opt_in=("sinks", "return_lse", "k_scale", "v_scale"),
    outputs=("y", "lse"),
    optional_outputs={"lse": "return_lse"},
    output_dtypes=shared.lse_dtype,
    nonfinite=("lse",),
    scratch=lambda case: case.batch * case.heads * (case.seq + case.block) * case.head_dim,
    batch=Batch(("q", "block_table", "seq_lens", "y", "lse")),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    pages = math.ceil(case.seq / case.block)
    pool = (case.batch * pages + 2, case.block, case.kv_heads, case.head_dim)

    def lengths() -> Tensor:
        counts = shared.ragged_lengths(case.stream("lengths"), case.batch, case.seq)
        # Some end exactly on a page's edge.
        counts[2::7] = (counts[2::7] + -counts[2::7] % case.block).clamp_max(case.seq)
        return counts

    def table() -> Tensor:
        return case.stream("pages").permutation(pool[0])[2:].view(case.batch, pages)

    def with_junk(operand: Operand) -> Operand:
        def edit(values: Tensor, stream: Stream) -> Tensor:
            used = torch.zeros(pool[:2], dtype=torch.bool)
            used[table()] = torch.arange(pages * case.block).view(pages, -1) < lengths()[:, None, None]
            values = operand.edit(values, stream) if operand.edit else values
            return values.where(used[..., None, None], math.nan)

        return dataclasses.replace(operand, edit=edit, expandable=False)

    k_cache, v_cache, scales = fp8.caches(case, shared.keys(case, pool), Data(pool))
    return {
        "q": shared.queries(case, (case.batch, case.heads, case.head_dim)),
        "k_cache": with_junk(k_cache),
        "v_cache": with_junk(v_cache),
        "block_table": Built(
            (case.batch, pages), lambda stream: table(), dtype=torch.int32, expandable=False
        ),
        "seq_lens": Built((case.batch,), lambda stream: lengths(), dtype=torch.int32, expandable=False),
        **shared.score_arguments(case),
        **shared.softmax_arguments(case, case.seq),
        **scales,
    }


op.constraint(fp8.scales_come_together)


@op.reference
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
) -> Result:
    used = torch.arange(block_table.shape[1] * k_cache.shape[1]) < seq_lens[:, None]
    k, v = from_pages(k_cache, block_table, used, k_scale), from_pages(v_cache, block_table, used, v_scale)
    mixed = attend(
        q[:, :, None], k, v, scale, seq_lens[:, None, None, None] - 1,
        window=window, alibi_slopes=alibi_slopes, softcap=softcap, mask=used[:, None, None],
        sinks=sinks, return_lse=return_lse,
    )  # fmt: skip
    return rearranged(mixed, lambda each: each[:, :, 0])


op.rounding(rounding.scaled_last(with_steps(paged_attention, attend=rounding.attend)))
op.work(_work.paged_attention)
