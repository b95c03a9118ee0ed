from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Op

from . import _delta_rule_inputs as shared
from . import _sequences as sequences
from . import _work
from ._delta_rule import advance, as_matrices, for_each_value_head
from .rounding import delta_rule as rounding


def _scratch(case: CaseSettings) -> int:
    """The reference keeps a state for each token, and the rounding model a row of its chunk."""
    row = min(case.seq, rounding.CHUNK) + case.per_channel * min(case.seq, rounding.BLOCK) * case.key_dim
    return int(case.sequences * case.heads * max(case.seq, 1) * max(case.key_dim * case.value_dim, row))


op = Op(
    "gated_delta_rule",
    family="recurrent",
    shapes={**sequences.SCAN_SHAPES, **shared.SHAPES},
    params={**shared.PARAMS, **sequences.SCAN_PARAMS},
    dtypes=shared.DTYPES,
    outputs=("y", "final_state"),
    output_dtypes=lambda case: {"final_state": torch.float32},
    differentiable=("q", "k", "v", "g", "beta", "initial_state"),
    scratch=_scratch,
    batch=Batch(("initial_state", "final_state"), {"cu_seqlens": ("q", "k", "v", "g", "beta", "y")}),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        **shared.token_operands(case, sequences.tokens(case)),
        "cu_seqlens": sequences.cu_seqlens(case),
        "scale": shared.scale(case),
        "initial_state": shared.states(case, case.sequences) if case.initial_state else None,
        "normalize_qk": case.normalize_qk,
        "per_channel": case.per_channel,
    }


@op.reference
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    cu_seqlens: Tensor,
    scale: float,
    initial_state: Tensor | None = None,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> tuple[Tensor, Tensor]:
    batch, heads = len(cu_seqlens) - 1, v.shape[1]
    q, k = (for_each_value_head(x, heads, normalize_qk) for x in (q, k))
    shape = (batch, heads, k.shape[2], v.shape[2])
    state = (v.new_zeros(shape) if initial_state is None else initial_state).flatten(0, 1)

    # The sequences advance together. Past its end, one has zeros for g and beta, which leave its state alone.
    padded, (real, *_) = zip(
        *(sequences.side_by_side(x, cu_seqlens) for x in (q, k, v, g, beta)), strict=True
    )
    q, k, v, g, beta = (x.transpose(1, 2).flatten(0, 1) for x in padded)
    outputs = [v[:, :0]]
    for token in zip(*(x.unbind(1) for x in as_matrices(q, k, v, g, beta, per_channel)), strict=True):
        output, state = advance(state, *token)
        outputs.append(output)

    y = torch.cat(outputs, 1).unflatten(0, (batch, heads)).transpose(1, 2)[real]
    return scale * y, state.view(shape)


op.rounding(rounding.in_chunks)
op.cancellation(rounding.terms_of_decay_gradient)
op.work(_work.gated_delta_rule)
