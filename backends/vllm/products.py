"""Products of quantised matrices, by CUTLASS and by Marlin."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from kconform import assume, called, conversion

from .._shared.flash_attention import capability
from .._shared.layouts import aligned, dense, dense_rows, fresh
from .._shared.vendor_library import refusals, require
from .._shared.vllm_releases import HALVES, OPS, entry, imported, ops
from .base import kernel
from .quantization import UTILS

_MARLIN = f"{UTILS}.marlin_utils"


def _require_multiples(weight: Tensor) -> None:
    # At other sizes, cutlass_scaled_mm would silently run a Triton kernel instead.
    require(all(size % 16 == 0 for size in weight.shape[-2:]), "CUTLASS needs K and N to be multiples of 16")


def _cutlass(x: Tensor, weight: Tensor, *scales_dtype_and_bias: Any) -> Any:
    called(f"{OPS}.cutlass_scaled_mm")
    with refusals("Int8 not supported", "No compiled cutlass_scaled_mm"):
        return ops().cutlass_scaled_mm(_operand(x), _operand(weight).t(), *scales_dtype_and_bias)


def _operand(matrix: Tensor) -> Tensor:
    """Before Hopper, CUTLASS takes any row stride, if every row starts on a 16-byte boundary."""
    has_gaps = capability() < 90 and matrix.stride(0) % 16 == 0 and matrix.data_ptr() % 16 == 0
    rows = dense_rows(matrix) if has_gaps else aligned(matrix)
    return fresh(rows) if rows.stride(0) % 16 else rows


@kernel("scaled_linear", calls="cutlass_scaled_mm", reduced=["fp8_sums"])
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    require(out_dtype != torch.float32, "CUTLASS gives float16 or bfloat16")
    _require_multiples(weight)
    if x.dtype == torch.int8:
        require(capability() >= 75, "the int8 kernel needs compute capability 7.5")
    else:
        supported = ops().cutlass_scaled_mm_supports_fp8(capability())
        require(supported, "the float8 kernel needs compute capability 8.9 and CUDA 12.4, or 9.0")
    scales = (x_scale.contiguous().unsqueeze(1), weight_scale.contiguous().unsqueeze(0))
    return _cutlass(x, weight, *scales, out_dtype, dense(bias))


@kernel(
    "block_scaled_linear",
    dtypes=HALVES,
    calls="cutlass_scaled_mm or cutlass_scaled_fp4_mm",
    reduced=["fp8_sums"],
)
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    global_scale: Tensor | None = None,
    pow2_scales: bool = False,
) -> Any:
    require(format in ("fp8", "nvfp4"), "vLLM's CUTLASS products take fp8 and nvfp4 blocks")
    supports = "cutlass_scaled_mm_supports_" + ("block_fp8" if format == "fp8" else "fp4")
    require(imported(f"{OPS}.{supports}")(capability()), f"this build has no {format} product for this GPU")
    if format == "fp8":
        _require_multiples(weight)
        require(bias is None, "CUTLASS's product of fp8 blocks takes no bias")
        if any(size % 128 for size in weight.shape):
            assume("CUTLASS takes a short last block, as vLLM's checks of the scales suggest")
        # Both scales are column-major.
        return _cutlass(x, weight, fresh(x_scale.T).T, fresh(weight_scale).T, out_dtype)
    require(len(weight) % 32 == 0 == weight.shape[1] % 16, "for nvfp4, K and N must be multiples of 32")
    require(bias is None or capability() >= 120, "the nvfp4 product takes a bias from compute capability 12")
    with conversion():
        scales = [
            imported(f"{UTILS}.nvfp4_utils.swizzle_blockscale")(each) for each in (x_scale, weight_scale)
        ]
    multiply = entry(f"{OPS}.cutlass_scaled_fp4_mm")
    return multiply(aligned(x), aligned(weight), *scales, global_scale, out_dtype, dense(bias))


@kernel("scaled_grouped_linear", dtypes=HALVES, calls="cutlass_moe_mm", reduced=["fp8_sums"])
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    supported = imported(f"{OPS}.cutlass_group_gemm_supported")(capability())
    require(supported, "CUTLASS's grouped product needs compute capability 9 or 10")
    require(x.dtype != torch.int8 and len(x), "CUTLASS's grouped product takes float8, and at least one row")
    _require_multiples(weight)
    _, width, depth = weight.shape
    with conversion():
        starts = group_sizes.cumsum(0) - group_sizes
    widths, depths = (torch.full_like(starts, size) for size in (width, depth))
    problems = torch.stack([group_sizes, widths, depths], 1).int()
    out = x.new_empty(len(x), width, dtype=out_dtype)
    entry(f"{OPS}.cutlass_moe_mm")(
        *(out, aligned(x), aligned(weight).mT, aligned(x_scale).unsqueeze(1), aligned(weight_scale)),
        *(starts, problems, depths, depths, widths),
        per_act_token=True,
        per_out_ch=True,
    )
    return out


@kernel("weight_only_linear", dtypes=HALVES, calls="apply_gptq_marlin_linear or apply_fp4_marlin_linear")
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    format: str,
    group_size: int,
    zeros: Tensor | None = None,
    bias: Tensor | None = None,
) -> Any:
    width, depth, bits = len(weight), x.shape[1], 8 if format == "int8" else 4
    require(capability() >= 75, "Marlin needs compute capability 7.5")
    require(width % 64 == 0 == depth % 128, "Marlin needs N to be a multiple of 64, and K of 128")
    require(group_size in (32, 64, 128, depth), "Marlin takes groups of 32, 64 or 128, or one for each row")
    require(zeros is None or format == "int4", "Marlin takes zero points only with int4")
    require(format != "mxfp4" or x.dtype == torch.bfloat16, "Marlin takes mxfp4 only with bfloat16")
    with conversion():  # as when vLLM loads a layer
        codes = imported(f"{OPS}.gptq_marlin_repack")(
            fresh(fresh(weight).view(torch.int32).T), depth, width, bits
        )
        factors = scales.view(torch.float8_e8m0fnu).to(x.dtype) if format == "mxfp4" else scales
        factors = imported(f"{_MARLIN}.marlin_permute_scales")(fresh(factors.T), depth, width, group_size)
        bias = None if bias is None else imported(f"{_MARLIN}.marlin_permute_bias")(bias)
        if format == "mxfp4":
            factors = imported(f"{_MARLIN}_fp4.mxfp4_marlin_process_scales")(factors)
        points = x.new_empty(0, dtype=torch.int32)
        if zeros is not None:
            points = imported(f"{_MARLIN}.marlin_zero_points")(
                fresh(zeros.T.int()), zeros.shape[1], width, bits
            )
    rows = x if x.stride(1) == 1 and x.stride(0) % 8 == 0 == x.data_ptr() % 16 else fresh(x)
    if format == "mxfp4":
        return entry(f"{_MARLIN}_fp4.apply_fp4_marlin_linear")(
            rows, codes, factors, None, None, width, depth, bias
        )
    name = "uint4" if zeros is not None else "uint4b8" if bits == 4 else "uint8b128"
    kind = getattr(imported("vllm.scalar_type.scalar_types"), name)
    return entry(f"{_MARLIN}.apply_gptq_marlin_linear")(
        rows, codes, factors, points, None, kind, width, depth, bias
    )
