from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Op

from . import _sequences, _state_space_inputs, _work
from ._state_space import advance, for_each_head, step_sizes, with_skip
from ._state_space_chunks import chunk_length, in_chunks
from .rounding import state_space as rounding
from .rounding.substitution import with_steps

# Token by token, autograd is slow and keeps every state. Past either limit, the same sums run in chunks.
_MOST_TOKENS, _MOST_KEPT = 64, 1 << 16


def _scratch(case: CaseSettings) -> int:
    tokens, state = _sequences.tokens(case), case.heads * case.head_dim * case.state_dim
    length = chunk_length(tokens, case.sequences)
    chunks = tokens // length + case.sequences
    return int(chunks * (state + case.heads * length * (length + case.head_dim + 2 * case.state_dim)))


op = Op(
    "ssm_scan",
    family="recurrent",
    shapes=_sequences.SCAN_SHAPES | _state_space_inputs.SHAPES,
    params=_sequences.SCAN_PARAMS | _state_space_inputs.PARAMS,
    outputs=("y", "final_state"),
    output_dtypes=lambda case: {"final_state": torch.float32},
    dtypes=("float16", "bfloat16", "float32"),
    differentiable=("x", "dt", "a", "b", "c", "d", "dt_bias", "initial_state"),
    scratch=_scratch,
    batch=Batch(("initial_state", "final_state"), {"cu_seqlens": ("x", "dt", "b", "c", "y")}),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    initial_state = _state_space_inputs.states(case, case.sequences, case.seq)
    return {
        **_state_space_inputs.layer_inputs(case, _sequences.tokens(case), case.seq),
        "cu_seqlens": _sequences.cu_seqlens(case),
        "initial_state": initial_state if case.initial_state else None,
    }


@op.reference
def ssm_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    d: Tensor | None = None,
    dt_bias: Tensor | None = None,
    softplus: bool = False,
    initial_state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if initial_state is None:
        initial_state = x.new_zeros(len(cu_seqlens) - 1, *x.shape[1:], b.shape[-1])
    step = step_sizes(dt, dt_bias, softplus)
    b, c = for_each_head(b, len(a)), for_each_head(c, len(a))
    y, final_state = scan(step[..., None] * x, step * a, b, c, cu_seqlens, initial_state)
    return with_skip(y, x, d), final_state


def scan(
    drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, cu_seqlens: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    if len(drive) > _MOST_TOKENS or drive.numel() * b.shape[-1] > _MOST_KEPT:
        return in_chunks(drive, log_decay, b, c, cu_seqlens, initial_state)
    tokens = list(zip(drive, log_decay, b, c, strict=True))
    outputs, final_states = [], []
    for state, (start, end) in zip(initial_state, pairwise(cu_seqlens.tolist()), strict=True):
        for token in tokens[start:end]:
            y, state = advance(state, *token)
            outputs.append(y)
        final_states.append(state)
    return torch.stack(outputs) if outputs else drive, torch.stack(final_states)


op.rounding(
    rounding.steps_applied_last(with_steps(ssm_scan, step_sizes=rounding.step_sizes, scan=rounding.scan))
)


op.work(_work.ssm_scan)
