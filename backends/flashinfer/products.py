"""Matrix products, and quantising in blocks for them."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import called, conversion

from .._shared.block_scales import BLOCK_WIDTHS
from .._shared.flash_attention import capability
from .._shared.layouts import aligned, fresh
from .._shared.scale_tiles import tiled
from .._shared.vendor_library import refusals, require
from .base import kernel


def _require_blackwell(format: str) -> None:
    require(capability() >= 100, f"this {format} kernel needs compute capability 10.0")


@kernel("linear", "mm_bf16", ("bfloat16",))
def linear(x: Tensor, weight: Tensor) -> Any:
    import flashinfer

    require(all(size % 8 == 0 for size in weight.shape), "K and N must be multiples of 8")
    return flashinfer.mm_bf16(aligned(x.flatten(0, -2)), aligned(weight).T).reshape(
        *x.shape[:-1], len(weight)
    )


@kernel(
    "block_scaled_linear",
    "gemm.fp8_blockscale_gemm_sm90, gemm_fp8_nt_groupwise, mm_mxfp8 or mm_fp4",
    reduced=["fp8_sums"],
)
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    global_scale: Tensor | None = None,
    pow2_scales: bool = False,
) -> Any:
    from flashinfer import gemm

    x, weight = aligned(x), aligned(weight)
    if format == "fp8" and capability() == 90:
        require(out_dtype == torch.bfloat16, "Hopper's kernel gives bfloat16 only")
        require(x.shape[1] % 128 == len(weight) % 64 == 0, "K must be a multiple of 128, and N of 64")
        called("flashinfer.gemm.fp8_blockscale_gemm_sm90")
        # It reads a line of scales for each block of K, and the lines start every 16 bytes.
        lines = fresh(F.pad(x_scale.T, (0, -len(x) % 4)))[:, : len(x)]
        return gemm.fp8_blockscale_gemm_sm90(x, weight, lines, aligned(weight_scale))
    _require_blackwell(format)
    if format == "fp8":
        require(all(size % 128 == 0 for size in weight.shape), "K and N must be multiples of 128")
        called("flashinfer.gemm.gemm_fp8_nt_groupwise")
        scales = aligned(x_scale), aligned(weight_scale)
        return gemm.gemm_fp8_nt_groupwise(x, weight, *scales, scale_major_mode="K", out_dtype=out_dtype)
    width, a, b = BLOCK_WIDTHS[format], tiled(x_scale), tiled(weight_scale)
    require(x_scale.shape[1] * width % 32 == len(weight) % 32 == 0, "K and N must be multiples of 32")
    if format == "mxfp8":
        called("flashinfer.gemm.mm_mxfp8")
        with refusals("MXFP8 requires"):
            return gemm.mm_mxfp8(x, weight.T, a.flatten(), b.flatten(), out_dtype=out_dtype)
    called("flashinfer.gemm.mm_fp4")
    alpha = x.new_ones(1, dtype=torch.float32) if global_scale is None else global_scale.reshape(1)
    a, b = a.view(torch.uint8), b.view(torch.uint8)
    return gemm.mm_fp4(x, weight.T, a, b.T, alpha, out_dtype, block_size=width, use_nvfp4=format == "nvfp4")


@kernel("block_quantize", "fp4_quantize or mxfp8_quantize")
def block_quantize(
    x: Tensor, format: str, round_up: bool = False, global_scale: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    import flashinfer

    require(format != "fp8", "FlashInfer quantises in blocks of 16 and 32")
    _require_blackwell(format)
    is_mx, width = format != "nvfp4", BLOCK_WIDTHS[format]
    require(round_up or not is_mx, "FlashInfer rounds a power-of-two scale up")
    if format == "mxfp8":
        called("flashinfer.mxfp8_quantize")
        codes, scales = flashinfer.mxfp8_quantize(aligned(x), is_sf_swizzled_layout=False)
    else:
        called("flashinfer.fp4_quantize")
        with conversion():  # its global scale multiplies the input
            factor = (
                x.new_ones(1, dtype=torch.float32) if global_scale is None else 1 / global_scale.reshape(1)
            )
        codes, scales = flashinfer.fp4_quantize(aligned(x), factor, width, is_mx, is_sf_swizzled_layout=False)
    return codes, scales.view(torch.uint8 if is_mx else torch.float8_e4m3fn).reshape(
        len(x), x.shape[1] // width
    )
