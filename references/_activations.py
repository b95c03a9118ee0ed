from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import Arguments, CaseSettings, Choice, Real

ACTIVATIONS = Choice(("relu", "silu", "gelu", "gelu_tanh"))
# Each is off until a case sets it.
SWIGLU_PARAMS = {
    "limit": Real(minimum=2**-6, maximum=1024),
    "alpha": Real(minimum=2**-6, maximum=16),
    "offset": Real(0.0, minimum=-4, maximum=4),
}


def swiglu_arguments(case: CaseSettings) -> Arguments:
    return {"limit": case.limit, "alpha": case.alpha or 1.0, "offset": case.offset}


def sets_swiglu_params(case: CaseSettings) -> bool:
    return any(getattr(case, name) for name in SWIGLU_PARAMS)


def activate(x: Tensor, kind: str) -> Tensor:
    if kind == "relu":
        return x.relu()
    if kind == "silu":
        return x * x.sigmoid()
    if kind == "gelu":
        return x / 2 * (1 + (x * math.sqrt(0.5)).erf())
    return x / 2 * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


def _clamp(x: Tensor, low: float, high: float) -> Tensor:
    return x.clamp(low, high)


def _shift(x: Tensor, offset: float) -> Tensor:
    return x + offset


def activate_gated(
    gate: Tensor, up: Tensor, kind: str, limit: float | None = None, alpha: float = 1.0, offset: float = 0.0
) -> Tensor:
    """act(gate) · up. The options are for `silu` only."""
    if limit is not None:
        gate, up = _clamp(gate, -math.inf, limit), _clamp(up, -limit, limit)
    activated = activate(gate, kind) if alpha == 1 else gate * (alpha * gate).sigmoid()
    return activated * (_shift(up, offset) if offset else up)
