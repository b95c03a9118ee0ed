from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import (
    Arguments,
    Batch,
    CaseSettings,
    Data,
    Flag,
    Normal,
    Op,
    Rows,
    Size,
    Stream,
    Weight,
)

from . import _attention_inputs as shared
from . import _work
from ._attention import attend
from ._bias import biased
from .rounding import attention as rounding
from .rounding.substitution import with_steps

op = Op(
    "self_attention",
    family="dense_attention",
    shapes={
        "seq": Rows(longest=777),
        "batch": Rows(longest=777),
        "hidden": Size(longest=6144),
        **shared.HEADS,
        "head_dim": Size(longest=256, common=(128,)),
    },
    params={"causal": Flag(), "mask": shared.EXTENT, "empty_rows": Flag(), "recompute": Flag()},
    outputs=("y", "out_bias"),
    differentiable=("x", "qkv_weight", "qkv_bias", "out_weight"),
    scratch=lambda case: case.batch * case.heads * case.seq * (case.seq + 3 * case.head_dim),
    batch=lambda case: Batch(("x", "y"), axis=1) if case.mask == "none" else None,
)
_POWER = 0.4


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    rows = (case.heads + 2 * case.kv_heads) * case.head_dim

    def keep_scores_moderate(weight: Tensor, stream: Stream) -> Tensor:
        # Scores grow as the square of x, and a saturated softmax has no gradient to check.
        weight.view(case.kv_heads, -1, case.head_dim, case.hidden)[:, :-1] /= case.profile.peak(_POWER)
        return weight

    return {
        "x": Data((case.seq, case.batch, case.hidden), _POWER),
        "qkv_weight": Weight((rows, case.hidden), edit=keep_scores_moderate),
        "qkv_bias": Normal((rows,), 0.5),
        "out_weight": Weight((case.hidden, case.heads * case.head_dim)),
        "out_bias": Normal((case.hidden,)),
        "heads": case.heads,
        "kv_heads": case.kv_heads,
        "causal": case.causal,
        "mask": shared.mask(case.mask, (case.batch, case.heads, case.seq, case.seq), case.empty_rows),
        "recompute": case.recompute,
    }


op.constraint(shared.empty_rows_need_a_mask)


@op.reference
def self_attention(
    x: Tensor,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    heads: int,
    kv_heads: int,
    causal: bool = False,
    mask: Tensor | None = None,
    recompute: bool = False,
) -> tuple[Tensor, Tensor]:
    group, head_dim = heads // kv_heads, out_weight.shape[1] // heads
    projected = biased(x @ qkv_weight.T, qkv_bias, x.shape[-1]).unflatten(-1, (kv_heads, group + 2, head_dim))
    q, k, v = (part.flatten(2, 3).permute(1, 2, 0, 3) for part in projected.split([group, 1, 1], dim=3))
    mixed = attend(q, k, v, head_dim**-0.5, torch.arange(len(x))[:, None], causal=causal, mask=mask)
    assert isinstance(mixed, Tensor)
    return mixed.permute(2, 0, 1, 3).flatten(2) @ out_weight.T, out_bias


op.rounding(with_steps(self_attention, attend=rounding.attend))
op.work(_work.self_attention)
