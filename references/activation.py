from __future__ import annotations

import torch
from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Data, Flag, Op, Stream

from ._activations import (
    ACTIVATIONS,
    SWIGLU_PARAMS,
    activate,
    activate_gated,
    sets_swiglu_params,
    swiglu_arguments,
)
from ._rows import RANK, SHAPES, leading
from .rounding import activations as rounding
from .rounding.substitution import with_steps

# `hidden` is the result's width: a gated input is twice as wide.
op = Op(
    "activation",
    family="feed_forward",
    shapes=SHAPES,
    params={"kind": ACTIVATIONS, "gated": Flag(), "rank": RANK, **SWIGLU_PARAMS, "squared": Flag()},
    opt_in=(*SWIGLU_PARAMS, "squared"),
    differentiable=("x",),
    rowwise=("x",),
    batch_axes=lambda case: len(leading(case)),
)


@op.constraint
def options_fit_the_kind(case: CaseSettings) -> str | None:
    if sets_swiglu_params(case) and not (case.kind == "silu" and case.gated):
        return "limit, alpha and offset are for gated silu only"
    if case.squared and case.kind != "relu":
        return "squared is for relu only"
    if case.dtype == torch.float16 and (case.limit or 0) > 32:
        return "with a limit over 32, results leave float16's range"
    return None


def _around_limit(values: Tensor, limit: float, stream: Stream) -> Tensor:
    """Spreads a third of the values over both sides of ±limit, and moves every value off those kinks."""
    spread = stream.chance(1 / 3, values.shape) & (values != 0)
    values = torch.where(spread, stream.normal(values.shape) * (2 * limit), values)
    # A lone gate far below zero would give a result that rounding could hide.
    values.view(-1)[:1].abs_()
    return torch.where((values.abs() - limit).abs() < limit / 32, values * 1.125, values)


def _least_float16_gate(case: CaseSettings) -> float:
    """No limit holds a gate from below, and a stepwise backward stores upstream * up * gate.

    A heavy end weighs on both the gate and the upstream gradient.
    """
    upstream = 6 * 2.0**case.profile.end_exponent
    return float(-torch.finfo(torch.float16).max / (upstream * (case.limit + abs(case.offset))))


@op.inputs
def inputs(case: CaseSettings) -> Arguments:
    power = 0.4 if case.squared else 1.0

    def keep_products_in_range(values: Tensor, stream: Stream) -> Tensor:
        # The activated half alone meets the profile's extremes, unless a limit holds the other one back.
        peak = 1.0 if case.limit else case.profile.peak(power)
        values[..., case.hidden :] /= peak * min(1.0, case.profile.magnitude(power))
        if not case.limit:
            return values
        values = _around_limit(values, case.limit, stream)
        if case.dtype == torch.float16 and case.profile.end_exponent:
            values[..., : case.hidden].clamp_min_(_least_float16_gate(case))
        return values

    shape = (*leading(case), case.hidden * (2 if case.gated else 1))
    return {
        "x": Data(shape, power, edit=keep_products_in_range),
        "kind": case.kind,
        "gated": case.gated,
        **swiglu_arguments(case),
        "squared": case.squared,
    }


@op.reference
def activation(
    x: Tensor,
    kind: str,
    gated: bool = False,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    squared: bool = False,
) -> Tensor:
    if not gated:
        return activate(x, kind).square() if squared else activate(x, kind)
    first, second = x.chunk(2, -1)
    if squared:
        return activate(first, kind).square() * second
    return activate_gated(first, second, kind, limit, alpha, offset)


op.rounding(
    with_steps(activation, activate=rounding.activate, activate_gated=rounding.with_closed_form_slope)
)
