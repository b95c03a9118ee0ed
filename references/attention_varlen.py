from __future__ import annotations

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import (
    Arguments,
    Batch,
    Built,
    CaseSettings,
    Choice,
    Data,
    Flag,
    Op,
    Rows,
    Size,
    Stream,
)

from . import _attention_inputs as shared
from . import _work
from ._attention import Result, Window, attend, rearranged
from .rounding import attention as rounding
from .rounding.substitution import with_steps

op = Op(
    "attention_varlen",
    family="dense_attention",
    shapes={
        "sequences": Size(longest=256),
        **shared.HEADS,
        # Of the longest sequence.
        "seq_q": Rows(longest=6144),
        "seq_k": Rows("seq_q", longest=12289),
        "head_dim": shared.HEAD_DIM,
    },
    params={
        "causal": Flag(),
        **shared.SCORE_PARAMS,
        # With "ragged", a sequence has as many queries as keys if seq_q equals seq_k.
        "lengths": Choice(
            ("ragged", "unrelated", "rotated", "equal", "no_queries", "no_keys", "empty"), "ragged"
        ),
        **shared.SOFTMAX_PARAMS,
        "v_dim": shared.V_DIM,
    },
    opt_in=("sinks", "return_lse", "v_dim"),
    outputs=("y", "lse"),
    optional_outputs={"lse": "return_lse"},
    output_dtypes=shared.lse_dtype,
    nonfinite=("lse",),
    differentiable=("q", "k", "v", "sinks"),
    scratch=lambda case: (
        case.sequences * case.heads * case.seq_k * (case.seq_q + max(case.head_dim, case.v_dim or 0))
    ),
    batch=Batch(packed={"cu_seqlens_q": ("q", "y", "lse"), "cu_seqlens_k": ("k", "v")}),
)


@lru_cache(maxsize=1024)
def _boundaries(sequences: int, longest: int, lengths: str, of_keys: bool) -> tuple[int, ...]:
    # The lengths set the tensors' shapes, so they follow from the sizes alone.
    stream = Stream(f"{sequences} {longest} {of_keys and lengths == 'unrelated'}")
    counts = shared.ragged_lengths(stream, sequences, longest)
    if lengths == "equal":
        counts[:] = longest
    elif lengths == "rotated" and of_keys:
        # As many keys as queries in all, but not in each sequence.
        counts = counts.roll(1)
    elif lengths in ("empty", "no_keys" if of_keys else "no_queries"):
        # The first, some in the middle and, in an odd number of sequences, the last.
        counts[::2] = 0
    return (0, *counts.cumsum(0).tolist())


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    query_ends = _boundaries(case.sequences, case.seq_q, case.lengths, False)
    key_ends = _boundaries(case.sequences, case.seq_k, case.lengths, True)
    cached = (key_ends[-1], case.kv_heads, case.head_dim)

    def packed(ends: tuple[int, ...]) -> Built:
        return Built((len(ends),), lambda stream: torch.tensor(ends), dtype=torch.int32, expandable=False)

    return {
        "q": shared.queries(case, (query_ends[-1], case.heads, case.head_dim)),
        "k": shared.keys(case, cached),
        "v": Data((*cached[:-1], case.v_dim or case.head_dim)),
        "cu_seqlens_q": packed(query_ends),
        "cu_seqlens_k": packed(key_ends),
        "causal": case.causal,
        **shared.score_arguments(case),
        **shared.softmax_arguments(case, case.seq_k),
        "v_dim": None if case.v_dim == case.head_dim else case.v_dim,
    }


def _padded(packed: Tensor, boundaries: Tensor) -> tuple[Tensor, Tensor]:
    """[T,H,D] as [B,H,S,D] with zeros for padding, and which of [B,S] are real."""
    step = torch.arange(int(boundaries.diff().max()))
    real = step < boundaries.diff()[:, None]
    rows = (boundaries[:-1, None] + step).where(real, len(packed))
    return F.pad(packed, (0, 0, 0, 0, 0, 1))[rows].transpose(1, 2), real


@op.reference
def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    q, real_queries = _padded(q, cu_seqlens_q)
    k, real_keys = _padded(k, cu_seqlens_k)
    v, _ = _padded(v, cu_seqlens_k)
    lead = (cu_seqlens_k.diff() - cu_seqlens_q.diff())[:, None, None, None]
    mixed = attend(
        q, k, v, scale, torch.arange(q.shape[2])[:, None] + lead, mask=real_keys[:, None, None],
        causal=causal, window=window, alibi_slopes=alibi_slopes, softcap=softcap,
        sinks=sinks, return_lse=return_lse,
    )  # fmt: skip
    return rearranged(mixed, lambda each: each.transpose(1, 2)[real_queries])


op.rounding(with_steps(attention_varlen, attend=rounding.attend))
op.work(_work.attention_varlen)
