from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Flag, Normal, Op, Rows, Size, Weight

from . import _dispatch
from ._activations import ACTIVATIONS, SWIGLU_PARAMS, activate_gated, sets_swiglu_params, swiglu_arguments
from ._bias import biased
from ._combine import add_up, copies, weighted
from .rounding import activations, combine
from .rounding.experts import weighted_projection
from .rounding.substitution import with_steps

op = Op(
    "fused_moe",
    family="experts",
    shapes={
        "tokens": Rows(longest=33000),
        "hidden": Size(longest=12289),
        "inter": Size(longest=12289),
        "experts": Size(longest=640),
        "k": Size(at_most="experts", longest=17, common=(6,)),
    },
    params={
        "activation": ACTIVATIONS,
        "gate_up_bias": Flag(),
        "down_bias": Flag(),
        **SWIGLU_PARAMS,
        "weights_on_input": Flag(),
        "load": Choice(_dispatch.LOADS, "random"),
        "weights": _dispatch.WEIGHTS,
        **_dispatch.PADDING_PARAMS,
    },
    differentiable=("x", "gate_up_weight", "down_weight", "weights", "gate_up_bias", "down_bias"),
    rowwise=("x", "ids", "weights"),
    scratch=lambda case: 2 * case.tokens * case.k * (case.hidden + case.inter),
)


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    experts, hidden, inter = case.experts, case.hidden, case.inter
    return {
        # The gate squares the data. In the wider dtypes, x itself still leaves float16's range.
        "x": _dispatch.token_rows(case, power=0.4 if case.dtype == torch.float16 else 0.6),
        "gate_up_weight": Weight((experts, 2 * inter, hidden)),
        # Halved, since a gated product has long tails: results stay within a few units.
        "down_weight": Weight((experts, hidden, inter), edit=lambda values, stream: values / 2),
        "ids": _dispatch.ids(case),
        "weights": _dispatch.weights(case),
        "activation": case.activation,
        "gate_up_bias": Normal((experts, 2 * inter), 0.5) if case.gate_up_bias else None,
        "down_bias": Normal((experts, hidden), 0.5) if case.down_bias else None,
        **swiglu_arguments(case),
        "weights_on_input": case.weights_on_input,
    }


@op.constraint
def objection(case: CaseSettings) -> str | None:
    if sets_swiglu_params(case) and case.activation != "silu":
        return "limit, alpha and offset are for silu only"
    return _dispatch.nothing_to_poison(case)


def _project(slots: Tensor, ids: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Each of the slots [T,k,C] through its own expert's linear layer. An id of -1 gives zeros."""
    sorted_ids, order = ids.flatten().sort(stable=True)
    experts, counts = sorted_ids.unique_consecutive(return_counts=True)
    dropped = int((ids < 0).sum())
    busy, sizes = experts[experts >= 0].tolist() or [0], counts[experts >= 0].tolist() or [0]
    groups, matrices = slots.flatten(0, 1)[order[dropped:]].split(sizes), weight.unbind()
    rows = torch.cat([group @ matrices[expert].T for expert, group in zip(busy, groups, strict=True)])
    if bias is not None:
        rows = biased(rows, bias[sorted_ids[dropped:]], slots.shape[-1])
    rows = torch.cat([rows.new_zeros(dropped, rows.shape[1]), rows])
    return rows[order.argsort().view(ids.shape)]


def _weighted_projection(inner: Tensor, weights: Tensor, *layers: Any) -> Tensor:
    return weighted(_project(inner, *layers), weights)


@op.reference
def fused_moe(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    weights_on_input: bool = False,
) -> Tensor:
    slots, weights = copies(x, ids.shape[1]), weights.where(ids >= 0, 0)
    if weights_on_input:
        slots = weighted(slots, weights)
    gate, up = _project(slots, ids, gate_up_weight, gate_up_bias).chunk(2, -1)
    inner = activate_gated(gate, up, activation, limit, alpha, offset)
    if weights_on_input:
        return add_up(_project(inner, ids, down_weight, down_bias))
    return add_up(_weighted_projection(inner, weights, ids, down_weight, down_bias))


op.rounding(
    with_steps(
        fused_moe,
        copies=combine.copies,
        weighted=combine.weighted,
        _weighted_projection=partial(weighted_projection, _project),
        add_up=combine.add_up,
        activate_gated=activations.activate_gated,
    )
)
