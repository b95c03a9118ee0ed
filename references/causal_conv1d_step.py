from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.contract import Arguments, Batch, CaseSettings, Data, Op

from . import _sequences as sequences
from . import _work
from ._convolution import PARAMS, SHAPES, filter_arguments, filtered, with_bits

op = Op(
    "causal_conv1d_step",
    family="recurrent",
    shapes={**sequences.STEP_SHAPES, **SHAPES},
    params={**PARAMS, **sequences.STEP_PARAMS},
    outputs=("y", "states"),
    updates=("states",),
    nonfinite=("states",),
    scratch=lambda case: case.batch * case.channels * case.width,
    batch=Batch(("x", "slots", "y"), distinct=True),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    pool = Data((sequences.pool_size(case), case.channels, case.width - 1))
    return {
        "x": sequences.step_input(case, Data((case.batch, case.channels))),
        "states": sequences.state_pool(case, pool),
        "slots": sequences.slots(case),
        **filter_arguments(case),
    }


@op.reference
def causal_conv1d_step(
    x: Tensor, weight: Tensor, states: Tensor, slots: Tensor, bias: Tensor | None = None, silu: bool = False
) -> tuple[Tensor, Tensor]:
    windows, real = torch.cat([states[slots], x[..., None]], -1), slots != -1
    return filtered(windows, weight, bias, silu), states.index_put((slots[real],), windows[real, :, 1:])


@op.judged
def real_rows(slots: Tensor, **arguments: object) -> dict[str, Tensor]:
    return sequences.real_rows(slots, 2)


@op.comparable
def exact_states(outputs: Mapping[str, Tensor], **arguments: object) -> dict[str, Tensor]:
    return with_bits(outputs, "states")


op.work(_work.state_step)
