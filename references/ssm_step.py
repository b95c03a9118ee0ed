from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Op

from . import _sequences, _state_space_inputs, _work
from ._state_space import advance, for_each_head, step_sizes, with_skip
from .rounding import state_space as rounding
from .rounding.substitution import with_steps

op = Op(
    "ssm_step",
    family="recurrent",
    shapes=_sequences.STEP_SHAPES | _state_space_inputs.SHAPES,
    params=_sequences.STEP_PARAMS | _state_space_inputs.PARAMS,
    outputs=("y", "states"),
    output_dtypes=lambda case: {"states": torch.float32},
    dtypes=("float16", "bfloat16", "float32"),
    updates=("states",),
    nonfinite=("states",),
    scratch=lambda case: case.batch * case.heads * case.head_dim * case.state_dim,
    batch=Batch(("x", "dt", "b", "c", "slots", "y"), distinct=True),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    layer = _state_space_inputs.layer_inputs(case, case.batch, longest=1)
    pool = _state_space_inputs.states(case, _sequences.pool_size(case), longest=1)
    return {
        **layer,
        **{name: _sequences.step_input(case, layer[name]) for name in ("x", "dt", "b", "c")},
        "states": _sequences.state_pool(case, pool),
        "slots": _sequences.slots(case),
    }


@op.reference
def ssm_step(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    slots: Tensor,
    d: Tensor | None = None,
    dt_bias: Tensor | None = None,
    softplus: bool = False,
) -> tuple[Tensor, Tensor]:
    real = slots != -1
    used, step = slots[real].long(), step_sizes(dt[real], dt_bias, softplus)
    b, c = for_each_head(b[real], len(a)), for_each_head(c[real], len(a))
    y, advanced = advance(states[used], step[..., None] * x[real], step * a, b, c)
    y = with_skip(y, x[real], d)
    return torch.zeros_like(x).index_put((real,), y), states.index_put((used,), advanced)


@op.judged
def real_rows(slots: Tensor, **arguments: object) -> dict[str, Tensor]:
    return _sequences.real_rows(slots, y_rank=3)


op.rounding(with_steps(ssm_step, step_sizes=rounding.step_sizes))
op.work(_work.state_step)
