from __future__ import annotations

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Normal, Op, Rows, Size, Weight

from ._activations import ACTIVATIONS, activate
from ._bias import biased
from .rounding import activations as rounding
from .rounding.substitution import with_steps

op = Op(
    "ffn",
    family="feed_forward",
    shapes={
        "batch": Rows(longest=2051),
        "seq": Rows(longest=33000),
        "hidden": Size(longest=33000),
        "inter": Size(longest=33000),
    },
    params={
        "activation": ACTIVATIONS,
        "gated": Flag(),
        "up_bias": Flag(),
        "gate_bias": Flag(),
        "down_bias": Flag(),
    },
    differentiable=("x", "up_weight", "down_weight", "gate_weight", "up_bias", "gate_bias", "down_bias"),
    rowwise=("x",),
    batch_axes=lambda case: 2,
    scratch=lambda case: 2 * case.batch * case.seq * case.inter,
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    return {
        "x": Data((case.batch, case.seq, case.hidden), power=0.4 if case.gated else 0.8),
        "up_weight": Weight((case.inter, case.hidden)),
        # Halved, since a gated product has long tails: results stay within a few units.
        "down_weight": Weight((case.hidden, case.inter), edit=lambda values, stream: values / 2),
        "activation": case.activation,
        "gate_weight": Weight((case.inter, case.hidden)) if case.gated else None,
        "up_bias": Normal((case.inter,), 0.5) if case.up_bias else None,
        # Without a gate there is nothing for its bias to join.
        "gate_bias": Normal((case.inter,), 0.5) if case.gate_bias and case.gated else None,
        "down_bias": Normal((case.hidden,), 0.5) if case.down_bias else None,
    }


def _project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return biased(x @ weight.T, bias, x.shape[-1])


@op.reference
def ffn(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
) -> Tensor:
    inner = activate(_project(x, up_weight, up_bias), activation)
    if gate_weight is not None:
        inner = inner * _project(x, gate_weight, gate_bias)
    return _project(inner, down_weight, down_bias)


op.rounding(with_steps(ffn, activate=rounding.activate))
