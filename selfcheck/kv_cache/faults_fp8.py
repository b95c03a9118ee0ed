"""Faults in writing into 8-bit caches."""

from functools import wraps
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import Misunderstanding, given, without_low_bits
from .._shared.types import Kernel
from .quantizing import CODES, Quantizer, divided, quantizing, saturated

catalogue = Catalogue()
_CORRECT = quantizing(divided)


def _plant(name: str, kernel: Kernel, **declared: Any) -> None:
    catalogue.fault("kv_cache_write", name, when=lambda case: case.k_scale, **declared)(kernel)


def _misled(change: Misunderstanding) -> Kernel:
    # The correct kernel's signature, since the scales reach only a kernel that names them.
    return wraps(_CORRECT)(given(_CORRECT, change))


def _overflowing(rows: Tensor, scale: Tensor) -> Tensor:
    quotients = rows.float() / scale
    return quotients.where(quotients.abs() <= 464, torch.nan).to(CODES)


def _without_subnormals(rows: Tensor, scale: Tensor) -> Tensor:
    quotients = rows.float() / scale
    return saturated(quotients * (quotients.abs() >= 2**-6))


_QUANTIZERS: dict[str, Quantizer] = {
    "the scales are ignored": lambda rows, scale: saturated(rows.float()),
    "the rows are multiplied by the scale": lambda rows, scale: saturated(rows.float() * scale),
    "the scales are 2% too large": lambda rows, scale: divided(rows, scale * 1.02),
    "a value beyond the largest code becomes NaN": _overflowing,
    "only a scale other than 1 saturates": lambda x, scale: (_overflowing if scale == 1 else divided)(
        x, scale
    ),
    "the codes saturate at 240": lambda rows, scale: saturated((rows.float() / scale).clamp(-240, 240)),
    "the rows are clamped before they are divided": lambda x, scale: _overflowing(x.clamp(-448, 448), scale),
    "the codes are rounded toward zero": lambda x, scale: saturated(without_low_bits(x.float() / scale, 20)),
    "subnormal codes are flushed": _without_subnormals,
}
for name, quantize in _QUANTIZERS.items():
    _plant(name, quantizing(quantize))
_plant(
    "the rows pass through float16",
    quantizing(lambda rows, scale: divided(stored(rows, torch.float16), scale)),
    dtypes=["float32", "bfloat16"],
)
_plant("the scales are swapped", _misled(lambda true: {"k_scale": true.v_scale, "v_scale": true.k_scale}))
_plant("k_scale serves for the values too", _misled(lambda true: {"v_scale": true.k_scale}))
_plant("with scales, slot -1 is written to slot 0", _misled(lambda true: {"slots": true.slots.clamp_min(0)}))

_first_scales: dict[str, Tensor] = {}
_plant(
    "the first call's scales are kept",
    _misled(
        lambda x: {
            name: _first_scales.setdefault(name, vars(x)[name].clone()) for name in ("k_scale", "v_scale")
        }
    ),
    reset=_first_scales.clear,
)
