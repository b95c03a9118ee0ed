"""Faults in quantisers and scaled products."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import GITHUB, Planter, misreading, then
from .._shared.sums import tiled_product
from .._shared.types import HALVES, Pair
from .kernels import (
    CORRECT,
    dequantize,
    encode,
    encode_by_peak,
    largest_code,
    quantize_by_peak,
    row_scales,
    tiled_scaled_linear,
)

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)


def _quantising(
    name: str,
    scales: Callable[[Tensor, torch.dtype], Tensor] = row_scales,
    encode: Callable[[Tensor, torch.dtype], Tensor] = encode,
    to: str = "",
    **details: Any,
) -> None:
    @catalogue.fault("quantize", name, when=lambda case: case.to.startswith(to), **details)
    def kernel(x: Tensor, to: torch.dtype) -> Pair:
        scale = scales(x, to)
        return encode(x.float() / scale, to), scale[..., 0]


def _before_encoding(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor, torch.dtype], Tensor]:
    return lambda scaled, to: encode(change(scaled), to)


_quantising("the scale ignores negative values", lambda x, to: row_scales(x.clamp_min(0), to))
_quantising("the scale is at least 1e-7", lambda x, to: row_scales(x, to).clamp_min(1e-7))
_quantising(
    "the scale is stored in x's dtype",
    lambda x, to: stored(row_scales(x, to), x.dtype),
    dtypes=HALVES,
)
_quantising(
    "a row of zeros is divided by zero",
    lambda x, to: x.float().abs().amax(-1, keepdim=True) / largest_code(to),
    to="float8",
)
_quantising("codes are truncated", encode=_before_encoding(torch.trunc), to="int8")
_quantising("x / scale is stored in float16", encode=_before_encoding(partial(stored, dtype=torch.float16)))
_quantising(
    "subnormal codes are flushed", encode=_before_encoding(lambda x: x * (x.abs() >= 2**-6)), to="float8"
)
_quantising(
    "the top exponent is taken for overflow",
    encode=_before_encoding(lambda x: x.where(x.abs() < 256, x * math.inf)),
    to="float8",
    report=GITHUB + "sgl-project/sglang/pull/37140",
)


@plant.reported(
    "quantize", "1e-8 is added to float8's peak", "pytorch/FBGEMM/pull/1628", dtypes=["float32", "bfloat16"]
)
def padded_peak(x: Tensor, to: torch.dtype) -> Pair:
    return encode_by_peak(x, x.float().abs().amax(-1) + (0.0 if to == torch.int8 else 1e-8), to)


@plant.reported(
    "quantize", "the scalar path's peak forgets abs", "ModelTC/LightLLM/pull/943", dtypes=["bfloat16"]
)
def signed_peak(x: Tensor, to: torch.dtype) -> Pair:
    if to == torch.int8 or x.shape[-1] % 8 == 0:
        return quantize_by_peak(x, to)
    return encode_by_peak(x, x.float().amax(-1), to)


@plant.reported("quantize", "a zero row divides 0 by 0 in float8", "pytorch/ao/issues/4713")
def unguarded_zero_scale(x: Tensor, to: torch.dtype) -> Pair:
    codes, scale = quantize_by_peak(x, to)
    if to == torch.int8:
        return codes, scale
    return codes.float().masked_fill(scale[..., None] == 0, math.nan).to(to), scale


plant.misled("scaled_linear", "the first row's scale serves all", lambda true: {"x_scale": true.x_scale[:1]})
plant.misled(
    "scaled_linear",
    "the bias is scaled with the product",
    lambda true: {"bias": true.bias * true.weight_scale},
    when=lambda case: case.bias,
)
plant.misled(
    "scaled_linear",
    "the scales are stored in float16",
    lambda true: {name: stored(getattr(true, name), torch.float16) for name in ("x_scale", "weight_scale")},
)
catalogue.fault(
    "scaled_linear",
    "-128 is read as -127",
    dtypes=["float32", "float16"],
    when=lambda case: case.format == "int8",
)(misreading(CORRECT["scaled_linear"], "x", lambda x: x.clamp_min(-127)))
catalogue.fault("scaled_linear", "float8 codes saturate at 240", when=lambda case: case.format != "int8")(
    misreading(CORRECT["scaled_linear"], "weight", lambda x: x.float().clamp(-240, 240))
)
catalogue.fault("scaled_linear", "results saturate at float16's range", dtypes=["float32", "bfloat16"])(
    then(CORRECT["scaled_linear"], lambda y: y.clamp(-65504, 65504))
)


@plant.reported("scaled_linear", "float8 sums pass through float16 unscaled", "llvm/torch-mlir/pull/4616")
def half_sums(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    if x.dtype == torch.int8:
        return tiled_scaled_linear(x, weight, **epilogue)
    return dequantize(tiled_product(x, weight).half(), **epilogue)


@plant.reported("scaled_linear", "split-K parts overlap by a partial tile", "ROCm/aiter/issues/5286")
def overlapping_splits(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    inner = x.shape[1]
    part = math.ceil(inner / 8)
    if x.dtype == torch.int8 or len(x) > 8 or part % 128 == 0:
        return tiled_scaled_linear(x, weight, **epilogue)
    visits = torch.zeros(inner)
    for start in range(0, inner, part):
        visits[start : start + part + -part % 128] += 1
    return tiled_scaled_linear(x.float() * visits, weight, **epilogue)


@plant.reported("scaled_linear", "negating -128 gives -128", "ggml-org/ggml/issues/1393")
def sign_moved_in_int8(x: Tensor, weight: Tensor, **epilogue: Any) -> Tensor:
    if x.dtype != torch.int8:
        return tiled_scaled_linear(x, weight, **epilogue)
    # The weight's sign moves onto x, so that the weight can be the unsigned operand.
    positive, negative = weight.double().clamp(min=0), (-weight.double()).clamp(min=0)
    return dequantize(x.double() @ positive.T + (-x).double() @ negative.T, **epilogue)


@plant.reported(
    "scaled_linear", "three float8 tiles are accumulated five times", "ROCm/rocm-libraries/pull/6663"
)
def hot_loop_entered_early(x: Tensor, weight: Tensor, **epilogue: Any) -> Any:
    if x.dtype == torch.int8 or math.ceil(x.shape[1] / 256) != 3:
        return tiled_scaled_linear(x, weight, **epilogue)
    return dequantize(tiled_product(x, weight) + tiled_product(x[:, :512], weight[:, :512]), **epilogue)
