from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Data, Flag, Normal, Op, Rows

from . import _attention_inputs as shared
from . import _work
from ._attention import Result, Window, attend
from .rounding import attention as rounding
from .rounding.substitution import with_steps


def _batch(case: CaseSettings) -> Batch:
    batched = [name for name in ("mask", "bias") if getattr(case, name) in ("full", "per_batch", "keys")]
    return Batch(("q", "k", "v", *batched, "y", "lse"))


op = Op(
    "attention",
    family="dense_attention",
    shapes={
        "batch": Rows(longest=1160),
        **shared.HEADS,
        "seq_q": Rows(longest=12289),
        "seq_k": Rows("seq_q", longest=33000),
        "head_dim": shared.HEAD_DIM,
    },
    params={
        "causal": Flag(),
        **shared.SCORE_PARAMS,
        "mask": shared.EXTENT,
        "empty_rows": Flag(),
        "bias": shared.EXTENT,
        **shared.SOFTMAX_PARAMS,
        "v_dim": shared.V_DIM,
    },
    opt_in=("sinks", "return_lse", "v_dim"),
    outputs=("y", "lse"),
    optional_outputs={"lse": "return_lse"},
    output_dtypes=shared.lse_dtype,
    nonfinite=("lse",),
    differentiable=("q", "k", "v", "sinks"),
    rowwise=("q", "k", "v"),
    scratch=lambda case: (
        case.batch * case.heads * case.seq_k * (case.seq_q + max(case.head_dim, case.v_dim or 0))
    ),
    batch=_batch,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    scores = (case.batch, case.heads, case.seq_q, case.seq_k)
    cached = (case.batch, case.kv_heads, case.seq_k, case.head_dim)
    return {
        "q": shared.queries(case, (case.batch, case.heads, case.seq_q, case.head_dim)),
        "k": shared.keys(case, cached),
        "v": Data((*cached[:-1], case.v_dim or case.head_dim)),
        "causal": case.causal,
        **shared.score_arguments(case),
        "mask": shared.mask(case.mask, scores, case.empty_rows),
        "bias": None if case.bias == "none" else Normal(shared.extent_shape(case.bias, scores)),
        **shared.softmax_arguments(case, case.seq_k),
        "v_dim": None if case.v_dim == case.head_dim else case.v_dim,
    }


op.constraint(shared.empty_rows_need_a_mask)


@op.reference
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    softcap: float | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
    v_dim: int | None = None,
) -> Result:
    position = torch.arange(q.shape[2])[:, None] + k.shape[2] - q.shape[2]
    return attend(
        q, k, v, scale, position,
        causal=causal, window=window, alibi_slopes=alibi_slopes, softcap=softcap, mask=mask, bias=bias,
        sinks=sinks, return_lse=return_lse,
    )  # fmt: skip


op.rounding(with_steps(attention, attend=rounding.attend))
op.work(_work.attention)
