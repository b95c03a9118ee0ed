from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Op

from . import _delta_rule_inputs as shared
from . import _sequences as sequences
from . import _work
from ._delta_rule import advance, as_matrices, for_each_value_head

op = Op(
    "gated_delta_step",
    family="recurrent",
    shapes={**sequences.STEP_SHAPES, **shared.SHAPES},
    params={**shared.PARAMS, **sequences.STEP_PARAMS},
    dtypes=shared.DTYPES,
    outputs=("y", "states"),
    output_dtypes=lambda case: {"states": torch.float32},
    updates=("states",),
    nonfinite=("states",),
    scratch=lambda case: case.batch * case.heads * case.key_dim * case.value_dim,
    batch=Batch(("q", "k", "v", "g", "beta", "slots", "y"), distinct=True),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    tokens = shared.token_operands(case, case.batch)
    return {
        **{name: sequences.step_input(case, operand) for name, operand in tokens.items()},
        "states": sequences.state_pool(case, shared.states(case, sequences.pool_size(case))),
        "slots": sequences.slots(case),
        "scale": shared.scale(case),
        "normalize_qk": case.normalize_qk,
        "per_channel": case.per_channel,
    }


@op.reference
def gated_delta_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    states: Tensor,
    slots: Tensor,
    scale: float,
    normalize_qk: bool = False,
    per_channel: bool = False,
) -> tuple[Tensor, Tensor]:
    real = slots != -1
    used = slots[real].long()
    q, k = (for_each_value_head(x, v.shape[1], normalize_qk) for x in (q, k))
    token = [x[real].flatten(0, 1) for x in as_matrices(q, k, v, g, beta, per_channel)]
    output, new = advance(states[used].flatten(0, 1), *token)
    y = torch.zeros_like(v).index_put((real,), scale * output.view(len(used), *v.shape[1:]))
    return y, states.index_put((used,), new.view(len(used), *states.shape[1:]))


@op.judged
def real_rows(slots: Tensor, **arguments: object) -> dict[str, Tensor]:
    return sequences.real_rows(slots, y_rank=3)


op.work(_work.state_step)
