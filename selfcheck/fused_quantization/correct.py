"""Correct fused quantisers: in each style of arithmetic, and with every step stored."""

from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import EXACT, STYLES
from .._shared.types import Pair
from ..quantization.kernels import encode_by_peak, quantize
from .kernels import CORRECT, activated

catalogue = Catalogue()

for op, kernel in CORRECT.items():
    for name, ops in STYLES.items():
        catalogue.correct(op, name, plain=ops is EXACT)(
            partial(kernel, ops=ops, quantizer=partial(quantize, ops=ops))
        )


def _with_least_scale(values: Tensor, to: torch.dtype) -> Pair:
    return encode_by_peak(values, values.float().abs().amax(-1).clamp_min(2**-9), to)


@catalogue.correct("add_rms_norm_quantize", "like vLLM: every step is stored, and the scale has a floor")
def _stored_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    total = x + residual
    unit = total * (total.float().square().mean(-1, keepdim=True) + eps).rsqrt()
    return *_with_least_scale(unit.to(x.dtype) * weight, to), total


@catalogue.correct("activation_quantize", "like vLLM: every step is stored, and the scale has a floor")
def _stored_product(x: Tensor, kind: str, to: torch.dtype) -> Pair:
    gate, up = x.chunk(2, -1)
    return _with_least_scale(activated(gate.float(), kind).to(x.dtype) * up, to)
