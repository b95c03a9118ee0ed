"""Faults in the mathematics that the scan and the single step share."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, among_other_calls, over
from .._shared.planting import GITHUB, Planter, misreading
from .chunked import Chunked
from .kernels import CORRECT
from .triggers import WIDEST_LIMITS, has_exact_steps, is_extreme, is_layer

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)

_TILED_GROUPS = {
    "ssm_scan": "huggingface/transformers/pull/37533",
    "ssm_step": "ggml-org/llama.cpp/pull/15625",
}


class UnboundedSoftplus(Chunked):
    def softplus(self, x: Tensor) -> Tensor:
        return x.exp().log1p()


class EarlyThreshold(Chunked):
    def softplus(self, x: Tensor) -> Tensor:
        return F.softplus(x, threshold=2)


class LateBias(Chunked):
    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        return super().step_sizes(dt, None, softplus) + (0 if dt_bias is None else dt_bias)


class EarlyClamp(Chunked):
    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        return super().step_sizes(dt.clamp_min(0), dt_bias, softplus)


class LeastStep(Chunked):
    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        return super().step_sizes(dt, dt_bias, softplus).clamp_min(1e-3)


class LargestStep(Chunked):
    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        return super().step_sizes(dt, dt_bias, softplus).clamp_max(100)


class LongerSteps(Chunked):
    def step_sizes(self, dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
        return super().step_sizes(dt, dt_bias, softplus) * 1.02


def _first_seen(plans: dict[object, Tensor], indices: Tensor) -> Tensor:
    return plans.setdefault(indices.shape, indices.clone())


def _tiled(true: Any) -> dict[str, Tensor]:
    times = len(true.a) // true.b.shape[1]
    return {"b": true.b.repeat(1, times, 1), "c": true.c.repeat(1, times, 1)}


def _masked_groups(true: Any) -> dict[str, Tensor]:
    groups = torch.arange(true.b.shape[1]) & (true.b.shape[1] - 1)
    return {"b": true.b[:, groups], "c": true.c[:, groups]}


def _meets_large_softplus(case: Any) -> bool:
    return bool(case.softplus and is_extreme(case))


def _has_bias_alone(case: Any) -> bool:
    return bool(case.dt_bias and not case.softplus and is_extreme(case))


_STEP_FAULTS = {
    "softplus overflows": (UnboundedSoftplus(), _meets_large_softplus),
    "softplus is linear from 2 on": (EarlyThreshold(), _meets_large_softplus),
    "steps are at least 0.001": (LeastStep(), _meets_large_softplus),
    "steps are at most 100": (LargestStep(), _meets_large_softplus),
    "dt_bias is added after softplus": (LateBias(), is_layer),
    "dt is clamped at 0 before its bias": (EarlyClamp(), _has_bias_alone),
}

for op, correct in CORRECT.items():
    fault = partial(catalogue.fault, op, dtypes=WIDEST_LIMITS)
    misled = partial(plant.misled, op, dtypes=WIDEST_LIMITS, when=is_layer)
    for name, (style, when) in _STEP_FAULTS.items():
        fault(name, when=when)(partial(correct, style=style))
    misled("head h reads group h % G", _tiled, report=GITHUB + _TILED_GROUPS[op])
    misled(
        "a head's group is found with a bit mask",
        _masked_groups,
        when=lambda case: case.groups & (case.groups - 1) > 0,
    )
    misled("every head reads group 0 of c", lambda true: {"c": true.c[:, :1]})
    misled("b and c are swapped", lambda true: {"b": true.c, "c": true.b})
    misled("a is taken for its logarithm", lambda true: {"a": -true.a.exp()})
    misled("every head has the first head's a", lambda true: {"a": true.a[:1].expand_as(true.a)})
    misled("d is dropped", lambda true: {"d": None})
    misled("dt_bias is dropped", lambda true: {"dt_bias": None})
    misled("softplus comes with dt_bias", lambda true: {"softplus": True}, when=_has_bias_alone)
    fault("only 256 channels of the state are read", when=over("state_dim", 256))(
        misreading(correct, "c", lambda c: c * (torch.arange(c.shape[-1]) < 256))
    )
    catalogue.fault(op, "steps are 2% too long", when=has_exact_steps)(partial(correct, style=LongerSteps()))
    plant.misled(op, "a is 2% too large", lambda true: {"a": true.a * 1.02}, when=has_exact_steps)
    common.operand_through_float16(op, "x")
    common.result_through_bfloat16(op)
    common.stale_options(op, "x", "softplus")

    # A copy, since the next call's indices come at the same address.
    indices = {"ssm_scan": "cu_seqlens", "ssm_step": "slots"}[op]
    plans: dict[object, Tensor] = {}
    fault(f"a plan cached by shape keeps its first {indices}", when=among_other_calls, reset=plans.clear)(
        misreading(correct, indices, partial(_first_seen, plans))
    )
