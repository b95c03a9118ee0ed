"""The conversions that quantise and dequantise a checkpoint's weights."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called

from .._shared.vendor_library import import_library, require
from .base import backend


def _fp8_conversion(name: str, **settings: object) -> Any:
    called(f"transformers.{name}", composed=True)
    config = import_library("transformers").FineGrainedFP8Config(**settings)
    conversion = getattr(import_library("transformers.integrations.finegrained_fp8"), name)
    return conversion(SimpleNamespace(quantization_config=config))


@backend.kernel("block_quantize", composed=True)
def block_quantize(x: Tensor, format: str, square: bool, round_up: bool) -> tuple[Tensor, Tensor]:
    require(format == "fp8", "transformers' own quantiser writes fp8 only")
    height = 128 if square else 1
    require(len(x) % height == 0 and x.shape[1] % 128 == 0, "a matrix with a short block is left as it is")
    quantizer = _fp8_conversion(
        "Fp8Quantize", weight_block_size=(height, 128), scale_fmt="ue8m0" if round_up else "float"
    )
    codes, scales = quantizer.convert({"layer.weight": x}).values()
    return codes, scales.float()


@backend.kernel("block_scaled_linear", composed=True)
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None,
    pow2_scales: bool,
) -> Tensor:
    require(format != "nvfp4" and len(x), "it dequantises fp8 and MX matrices that have rows")
    dequantizer = _fp8_conversion("Fp8Dequantize")

    def values(codes: Tensor, scales: Tensor) -> Any:
        # int8 marks packed e2m1 codes.
        marked = codes.view(torch.int8) if format == "mxfp4" else codes
        return dequantizer._dequantize_one(marked, scales, out_dtype)

    return F.linear(values(x, x_scale), values(weight, weight_scale), bias)


@backend.kernel("weight_only_linear", calls="transformers.convert_moe_packed_tensors", composed=True)
def weight_only_linear(
    x: Tensor, weight: Tensor, scales: Tensor, format: str, group_size: int, bias: Tensor | None
) -> Tensor:
    require(format == "mxfp4", "transformers leaves integer weights to other libraries")
    convert = import_library("transformers.integrations.mxfp4").convert_moe_packed_tensors
    (columns,) = convert(weight.reshape(1, *scales.shape, -1), scales[None], dtype=x.dtype)
    return F.linear(x, columns.T, bias)
