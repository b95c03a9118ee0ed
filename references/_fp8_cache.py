"""KV caches that hold 8-bit codes, with one scale for the keys and one for the values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract import Arguments, Built, CaseSettings, Normal, Operand, Param, Real, Stream

from ._codes import LARGEST_CODE

CODES = torch.float8_e4m3fn

# The scales for data with a spread of 1. They grow and shrink with the data.
# At 0.01 the codes fill their range, below it some saturate, and at 64 most are subnormal.
PARAMS: dict[str, Param] = dict.fromkeys(("k_scale", "v_scale"), Real(minimum=1e-4, maximum=1e3))


def scales_come_together(case: CaseSettings) -> str | None:
    alone = (case.k_scale is None) != (case.v_scale is None)
    return "k_scale and v_scale are given together" if alone else None


def nearest_codes(quotients: Tensor) -> Tensor:
    """The values of the nearest codes, which saturate."""
    return quotients.clamp(-LARGEST_CODE[CODES], LARGEST_CODE[CODES]).to(CODES).to(quotients.dtype)


def caches(case: CaseSettings, k: Operand, v: Operand) -> tuple[Operand, Operand, Arguments]:
    """The two caches, as codes if the case has scales, and the arguments `k_scale` and `v_scale`."""
    return _scaled(case, k, v, lambda values, scale: nearest_codes(values / scale), CODES)


def new_rows(case: CaseSettings, k: Operand, v: Operand) -> tuple[Operand, Operand, Arguments]:
    """Keys and values to write, each with one nearest code however a kernel divides, and the scales."""
    return _scaled(case, k, v, lambda values, scale: _clear_of_ties(values, scale, case.dtype), None)


def _scaled(
    case: CaseSettings,
    k: Operand,
    v: Operand,
    change: Callable[[Tensor, float], Tensor],
    dtype: torch.dtype | None,
) -> tuple[Operand, Operand, Arguments]:
    if case.k_scale is None or case.v_scale is None:
        return k, v, {"k_scale": None, "v_scale": None}

    def changed(operand: Operand, relative_scale: float) -> tuple[Operand, Built]:
        scale = relative_scale * _spread(case, operand)

        def stored(stream: Stream) -> Tensor:
            return torch.tensor(scale, dtype=torch.float32)

        def edit(values: Tensor, stream: Stream) -> Tensor:
            return change(operand.edit(values, stream) if operand.edit else values, float(stored(stream)))

        return dataclasses.replace(operand, edit=edit, dtype=dtype), Built((), stored, dtype=torch.float32)

    (k, k_scale), (v, v_scale) = changed(k, case.k_scale), changed(v, case.v_scale)
    return k, v, {"k_scale": k_scale, "v_scale": v_scale}


def _spread(case: CaseSettings, operand: Operand) -> float:
    if isinstance(operand, Normal):
        return operand.scale
    return case.profile.magnitude() if case.profile.magnitude() < 1 else case.profile.peak()


def _clear_of_ties(values: Tensor, scale: float, dtype: torch.dtype) -> Tensor:
    # The scale or its reciprocal, and the quotient, may each be rounded to the case's dtype.
    margin = max(1.25 * torch.finfo(dtype).eps, 2.0**-20)

    def is_clear(stored: Tensor) -> Tensor:
        return nearest_codes(stored / scale * (1 - margin)) == nearest_codes(stored / scale * (1 + margin))

    values = values.to(dtype).double()
    centred = (nearest_codes(values / scale) * scale).to(dtype).double()
    return values.where(is_clear(values), centred.where(is_clear(centred), 0))
