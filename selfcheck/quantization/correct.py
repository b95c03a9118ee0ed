"""Correct quantisers and scaled products."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import EXACT, SEQUENTIAL, STYLES
from .._shared.functions import fma
from .._shared.sums import slices, split_k, step_size
from .._shared.types import Pair
from .kernels import (
    dequantize,
    encode,
    finished,
    largest_code,
    quantize,
    quantize_by_peak,
    scaled_linear,
    tiled_scaled_linear,
)

catalogue = Catalogue()

for name, ops in STYLES.items():
    catalogue.correct("scaled_linear", name, plain=ops is EXACT)(partial(scaled_linear, ops=ops))
    if ops is not SEQUENTIAL:
        catalogue.correct("quantize", name, plain=ops is EXACT)(partial(quantize, ops=ops))

catalogue.correct("quantize", "multiplies by the limit over the peak")(quantize_by_peak)
catalogue.correct("scaled_linear", "inner tiles, scales in the epilogue")(tiled_scaled_linear)


@catalogue.correct("quantize", "multiplied by the inverse scale, ties away from zero")
def _by_inverse(x: Tensor, to: torch.dtype) -> Pair:
    peak, largest = x.float().abs().amax(-1, keepdim=True), largest_code(to)
    scaled = x.float() * (largest / peak).nan_to_num(posinf=0)
    if to == torch.int8:
        scaled = (scaled.abs() + 0.5).floor().copysign(scaled)
    return encode(scaled, to), peak[..., 0] * (1 / largest)


@catalogue.correct("quantize", "like ggml: times the scale's reciprocal, integer ties away from zero")
def reciprocal_quantize(x: Tensor, to: torch.dtype) -> Pair:
    limit = largest_code(to)
    scale = x.float().abs().amax(-1) / limit
    codes = (x.float() * scale.reciprocal().masked_fill(scale == 0, 0.0)[..., None]).clamp(-limit, limit)
    if to == torch.int8:
        codes = codes.trunc() + (2 * codes.frac()).trunc()
    return codes.to(to), scale


@catalogue.correct("quantize", "scale by a constant reciprocal, then a true division")
def dividing_quantize(x: Tensor, to: torch.dtype) -> Pair:
    limit, peak = largest_code(to), x.float().abs().amax(-1)
    scale = (peak * (1 / limit)).masked_fill(peak == 0, 1.0)
    return encode(x.float() / scale[..., None], to), scale


@catalogue.correct("scaled_linear", "exact sums, bias added to the stored product")
def _exact_sums(x: Tensor, weight: Tensor, bias: Tensor | None, **epilogue: Any) -> Tensor:
    y = dequantize(x.double() @ weight.double().T, **epilogue)
    return y if bias is None else y + bias


@catalogue.correct("scaled_linear", "both scales folded into one, applied to each block of 128")
def promoted_blocks(
    x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, **epilogue: Any
) -> Tensor:
    scale = x_scale[:, None] * weight_scale
    total = torch.zeros_like(scale)
    for a, b in slices(x.double(), weight.double().T, step_size(x.shape[1], 128)):
        total = fma((a @ b).float(), scale, total)
    return finished(total, **epilogue)


@catalogue.correct("scaled_linear", "operands scaled in float32 before a split-K product")
def scaled_operands(
    x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, **epilogue: Any
) -> Tensor:
    return finished(split_k(x.float() * x_scale[:, None], weight.float().T * weight_scale), **epilogue)
