"""Quantisation by rows and by blocks, alone or after a norm or an activation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume

from .._shared.block_scales import BLOCK_WIDTHS
from .._shared.layouts import dense, dense_rows
from .._shared.vendor_library import require
from .library import FLOATS, backend, find, given, has, require_float8, require_listed_dtype

_ZEROS = "a row or a block of zeros gives zero codes and a finite scale"


def mx_dtypes(format: str) -> tuple[torch.dtype, torch.dtype]:
    """Those of the codes and of the scales."""
    names = "float8_e4m3fn" if format == "mxfp8" else "float4_e2m1fn_x2", "float8_e8m0fnu"
    require(all(hasattr(torch, name) for name in names), f"this torch has no dtypes for {format}")
    require_float8()
    assume("a card with float8 also has the MX formats")
    return getattr(torch, names[0]), getattr(torch, names[1])


def _look_for_zero_rows(x: Tensor) -> None:
    if (x == 0).all(-1).any():
        assume(_ZEROS)


def _ones(x: Tensor, width: int) -> Tensor:
    """Smoothing factors that change nothing."""
    return x.new_ones(width, dtype=torch.float32)


def _by_rows(x: Tensor, to: torch.dtype, **activation: Any) -> tuple[Tensor, Tensor]:
    function = find("scaled_quantize", "per_token_smooth_quantize")
    rows, width = x.flatten(0, -2), x.shape[-1] // (2 if activation else 1)
    if has("scaled_quantize"):
        codes, scale = function(dense_rows(rows), quant_type=to, quant_mode="dynamic_per_token", **activation)
    else:
        require(to == torch.int8, "per_token_smooth_quantize gives int8 only")
        codes, scale = function(dense(rows), _ones(x, width), **activation)
    return codes.reshape(*x.shape[:-1], width), scale.reshape(x.shape[:-1])


@backend.kernel("quantize", dtypes=FLOATS, calls="scaled_quantize", prepare=_look_for_zero_rows)
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    return _by_rows(x, to)


@backend.kernel("activation_quantize", dtypes=FLOATS, calls="scaled_quantize", prepare=_look_for_zero_rows)
def activation_quantize(x: Tensor, kind: str, to: torch.dtype) -> tuple[Tensor, Tensor]:
    require(kind in ("silu", "gelu"), "scaled_quantize takes silu and one form of gelu")
    if kind == "gelu":
        assume("scaled_quantize's gelu is the erf form")
    return _by_rows(x, to, act_mode=kind, is_gated=True)


@backend.kernel("add_rms_norm_quantize", dtypes=FLOATS, calls="fused_rms_norm", prepare=_look_for_zero_rows)
def add_rms_norm_quantize(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float, to: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    norm = find("fused_rms_norm")
    require_listed_dtype(x, "fused_rms_norm")
    rows = (dense_rows(each.flatten(0, -2)).unsqueeze(0) for each in (x, residual))
    # By keyword: vLLM's wrapper has these in another order.
    options = given(
        quant_scale=_ones(x, len(weight)), dynamic_quant=True, quant_type=None if to == torch.int8 else to
    )
    codes, total, scale = norm(*rows, dense(weight), None, None, eps, True, **options)
    return codes.reshape(x.shape), scale.reshape(x.shape[:-1]), total.reshape(x.shape)


def _look_for_zero_blocks(x: Tensor, format: str) -> None:
    width = BLOCK_WIDTHS[format]
    require(x.shape[1] % width == 0, f"a row must be whole blocks of {width}")
    _look_for_zero_rows(x.reshape(x.numel() // width, width))


@backend.kernel("block_quantize", dtypes=FLOATS, calls="scaled_quantize", prepare=_look_for_zero_blocks)
def block_quantize(x: Tensor, format: str) -> tuple[Tensor, Tensor]:
    scaled_quantize = find("scaled_quantize")
    require(format != "nvfp4", "scaled_quantize has no nvfp4")
    if format == "fp8":  # each block is a row, as in vllm-mlu
        width = BLOCK_WIDTHS[format]
        codes, scales = _by_rows(x.reshape(len(x), x.shape[1] // width, width), torch.float8_e4m3fn)
        return codes.reshape(x.shape), scales
    code_type, scale_type = mx_dtypes(format)
    assume("an MX scale is rounded down, as the OCP's specification says")
    codes, scales = scaled_quantize(dense_rows(x), quant_type=code_type, scale_type=scale_type)
    return codes.view(torch.uint8) if format == "mxfp4" else codes, scales.view(torch.uint8)
