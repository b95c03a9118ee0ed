"""Quantisers: for each token, for each block, and fused with a norm or an activation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called, conversion

from .._shared.flash_attention import capability
from .._shared.layouts import dense_rows, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import HALVES, OPS, entry, ops
from .base import kernel, on_cpu

UTILS = "vllm.model_executor.layers.quantization.utils"
FLOAT8_FLOOR = 1 / 512  # a row is scaled as though its largest magnitude were at least this


def shaped_like(x: Tensor, codes: Tensor, scale: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return codes.view(*x.shape[:-1], codes.shape[-1]), scale.view(x.shape[:-1])


@kernel("quantize", calls="scaled_int8_quant or scaled_fp8_quant")
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    rows = unit_last_stride(x.flatten(0, -2).contiguous())
    if to == torch.int8:
        called(f"{OPS}.scaled_int8_quant")
        return shaped_like(x, *ops().scaled_int8_quant(rows))
    with conversion():
        peaks = rows.abs().amax(-1)
        below_floor = ((peaks > 0) & (peaks < FLOAT8_FLOOR)).any()
    require(not below_floor, "vLLM keeps a row's float8 scale at 1/(448*512) or more")
    called(f"{OPS}.scaled_fp8_quant")
    return shaped_like(x, *ops().scaled_fp8_quant(rows, use_per_token_if_dynamic=True))


@on_cpu("quantize")
def quantize_on_cpu(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    if to != torch.int8:
        return quantize(x, to)
    require(hasattr(torch.ops._C, "dynamic_scaled_int8_quant"), "this CPU build of vLLM has no int8 kernels")
    return shaped_like(x, *entry("vllm._cpu_ops.onednn_scaled_int8_quant")(dense_rows(x.flatten(0, -2))))


@kernel("block_quantize", calls="per_token_group_quant_fp8 or scaled_fp4_quant")
def block_quantize(x: Tensor, format: str, round_up: bool = False, global_scale: Tensor | None = None) -> Any:
    if format == "fp8":
        require(x.shape[1] % 128 == 0, "vLLM's fp8 quantiser takes whole blocks")
        quantise = entry(f"{UTILS}.fp8_utils.per_token_group_quant_fp8")
        return quantise(unit_last_stride(x), 128, use_ue8m0=round_up)
    if format != "nvfp4" or global_scale is None:
        raise Unsupported("on CUDA, vLLM has quantisers for fp8 and nvfp4")
    require(capability() >= 100 and x.element_size() == 2, "nvfp4 needs 16 bits and compute capability 10.0")
    with conversion():  # vLLM keeps the scale that multiplies x
        inverse = global_scale.reciprocal()
    return entry(f"{OPS}.scaled_fp4_quant")(x.contiguous(), inverse, is_sf_swizzled_layout=False)


@kernel("add_rms_norm_quantize", overwrites=["residual"], calls="rms_norm_dynamic_per_token_quant")
def add_rms_norm_quantize(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    total = residual.contiguous()
    quantise = entry(f"{OPS}.rms_norm_dynamic_per_token_quant")
    result = quantise(
        dense_rows(x.flatten(0, -2)), weight.contiguous(), eps, to, residual=total.flatten(0, -2)
    )
    return *shaped_like(x, *result), total


@kernel("activation_quantize", dtypes=HALVES, calls="silu_and_mul_per_block_quant")
def activation_quantize(x: Tensor, kind: str, to: torch.dtype) -> tuple[Tensor, Tensor]:
    width = x.shape[-1] // 2
    require(kind == "silu", "vLLM fuses the quantiser only with silu")
    require(width in (64, 128), "the kernel has a scale for each 64 or 128 channels, so a row is one block")
    return shaped_like(
        x, *entry(f"{OPS}.silu_and_mul_per_block_quant")(x.flatten(0, -2).contiguous(), width, to)
    )
