from __future__ import annotations

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import Arguments, Batch, Built, CaseSettings, Data, Flag, Op, Operand, Rows, Size

from . import _attention_inputs as shared
from . import _fp8_cache as fp8
from . import _landmarks as landmarks
from . import _pages as paging
from . import _work
from ._attention import Result, Window, attend, from_pages, rearranged
from ._prefill_lengths import LENGTHS, counts_and_contexts, query_total
from ._sequences import side_by_side
from .rounding import attention as rounding
from .rounding.substitution import with_steps


def _scratch(case: CaseSettings) -> int:
    keys = case.context + case.seq_q + case.block
    return int(case.sequences * case.heads * keys * (case.seq_q + case.head_dim))


op = Op(
    "paged_prefill",
    family="serving_attention",
    shapes={
        "sequences": Size(longest=256),
        **shared.HEADS,
        # The most queries of a sequence, and the most tokens before them.
        "seq_q": Rows(longest=1160, common=(4, 128)),
        "context": Rows(longest=33000),
        "head_dim": shared.HEAD_DIM,
        "block": Size(16, longest=256, common=(32, 128)),
    },
    params={
        **shared.SCORE_PARAMS,
        **shared.SOFTMAX_PARAMS,
        **fp8.PARAMS,
        "lengths": LENGTHS,
        **paging.PARAMS,
        # Whether the pages that lie wholly before a sequence's window hold NaN.
        "freed_pages": Flag(),
        "landmarks": Flag(),
    },
    outputs=("y", "lse"),
    optional_outputs={"lse": "return_lse"},
    output_dtypes=shared.lse_dtype,
    nonfinite=("lse",),
    scratch=_scratch,
    batch=Batch(("block_table", "seq_lens"), {"cu_seqlens_q": ("q", "y", "lse")}),
)


@op.constraint
def options_fit(case: CaseSettings) -> str | None:
    if case.freed_pages and (case.window_left is None or case.window_left < 0):
        return "freed_pages needs a window_left of 0 or more"
    return fp8.scales_come_together(case)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    longest, scoring = case.context + case.seq_q, shared.score_arguments(case)
    batch = cache(lambda: counts_and_contexts(case))
    pages = paging.Pages(case, case.sequences, longest, lambda: torch.add(*batch()))
    pool = (*pages.pool, case.kv_heads, case.head_dim)
    reach = longest if case.window_left in (None, -1) else case.window_left

    @cache
    def kept() -> Tensor:
        oldest = batch()[1][:, None] - (reach if case.freed_pages else longest)
        return pages.slots(lambda position: position // case.block >= oldest // case.block)

    def is_landmark(position: Tensor) -> Tensor:
        first, end = batch()[1], pages.lengths()
        return landmarks.of_sequences(position, end, first, first + 1, first - reach, end - 1 - reach)

    q: Operand = shared.queries(case, (query_total(case), case.heads, case.head_dim))
    k: Operand = shared.keys(case, pool)
    if case.landmarks:
        q, k = landmarks.planted(q, k, lambda: pages.slots(is_landmark), abs(reach), scoring["scale"])
    k, v, scales = fp8.caches(case, k, Data(pool))
    return {
        "q": q,
        "k_cache": paging.nan_outside(kept, k),
        "v_cache": paging.nan_outside(kept, v),
        "block_table": pages.block_table(),
        "cu_seqlens_q": Built(
            (case.sequences + 1,),
            lambda stream: F.pad(batch()[0].cumsum(0), (1, 0)),
            dtype=torch.int32,
            expandable=False,
        ),
        "seq_lens": pages.seq_lens(),
        **scoring,
        **shared.softmax_arguments(case, longest),
        **scales,
    }


@op.reference
def paged_prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    return_lse: bool = False,
) -> Result:
    q, real_queries = side_by_side(q, cu_seqlens_q)
    # A sequence's queries are its last tokens.
    first_query = (seq_lens - cu_seqlens_q.diff())[:, None]
    position = first_query + torch.arange(q.shape[1])

    # What no query of the sequence can see may be NaN.
    table, key = paging.within_lengths(block_table, seq_lens, k_cache.shape[1])
    used = key < seq_lens[:, None]
    if window is not None and window[0] != -1:
        used = used & (key >= first_query - window[0])

    k, v = from_pages(k_cache, table, used, k_scale), from_pages(v_cache, table, used, v_scale)
    mixed = attend(
        q.transpose(1, 2), k, v, scale, position[:, None, :, None], causal=True, mask=used[:, None, None],
        window=window, softcap=softcap, alibi_slopes=alibi_slopes, sinks=sinks, return_lse=return_lse,
    )  # fmt: skip
    return rearranged(mixed, lambda each: each.transpose(1, 2)[real_queries])


op.rounding(rounding.scaled_last(with_steps(paged_prefill, attend=rounding.attend)))
op.work(_work.paged_attention)
