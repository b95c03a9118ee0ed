"""torch's fused quantised and grouped products on CUDA. They take fewer sizes than `cuda` does."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Backend, assume, called, conversion

from ._shared.flash_attention import capability
from ._shared.gradients import before_backward
from ._shared.layouts import aligned, fresh
from ._shared.scale_tiles import tiled
from ._shared.vendor_library import refusals, release, require

backend = Backend("cuda_gemm", "cuda", description="torch's fused quantised and grouped products")

FLOATS = ("float16", "bfloat16", "float32")
NO_BIAS = "Bias is not supported when"


def _require_multiples(weight: Tensor, multiple: int) -> None:
    fits = all(size % multiple == 0 for size in weight.shape[-2:])
    require(fits, f"K and N must be multiples of {multiple}")


def _require_groups(weight: Tensor, multiple: int) -> None:
    _require_multiples(weight, multiple)
    require(len(weight) < 1024, "the grouped kernels take fewer than 1,024 groups")


@backend.kernel("grouped_linear", dtypes=["bfloat16"], calls="torch.nn.functional.grouped_mm")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Any:
    require(hasattr(F, "grouped_mm"), f"torch {torch.__version__} has no grouped_mm")
    _require_groups(weight, 8)
    ends = group_sizes.cumsum(0, dtype=torch.int32)
    # The backward hands the upstream gradient to the same kernel, which checks its layout.
    return before_backward(F.grouped_mm(aligned(x), aligned(weight).mT, offs=ends), aligned)


def note_uneven_groups(group_sizes: Tensor) -> None:
    if (group_sizes[:-1] % 4).any():
        assume("_scaled_grouped_mm takes groups whose scales do not start on a 16-byte boundary")


@backend.kernel(
    "scaled_grouped_linear",
    dtypes=["bfloat16"],
    calls="torch._scaled_grouped_mm",
    reduced=["fp8_sums"],
    prepare=note_uneven_groups,
)
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    require(x.dtype != torch.int8, "torch has no grouped product of int8")
    require(release(torch) >= (2, 8), "torch._scaled_grouped_mm came with torch 2.8")
    require(capability() == 90, "the grouped product takes per-row scales on Hopper only")
    _require_groups(weight, 16)
    operands = aligned(x), aligned(weight).mT, aligned(x_scale), aligned(weight_scale)
    return torch._scaled_grouped_mm(
        *operands, offs=group_sizes.cumsum(0, dtype=torch.int32), out_dtype=out_dtype
    )


@backend.kernel(
    "scaled_linear", dtypes=FLOATS, calls="torch._scaled_mm or torch._int_mm", reduced=["fp8_sums"]
)
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    _require_multiples(weight, 8 if x.dtype == torch.int8 else 16)
    a, b = aligned(x), aligned(weight).t()
    row_scale, column_scale = aligned(x_scale).unsqueeze(1), aligned(weight_scale).unsqueeze(0)
    if x.dtype == torch.int8:  # torch has the product alone, so the scaling is composed
        require(len(x) > 16, "torch._int_mm needs more than 16 rows")
        called("torch._int_mm", composed=True)
        out = torch._int_mm(a, b) * row_scale * column_scale
        return (out if bias is None else out + bias).to(out_dtype)

    require(release(torch) >= (2, 5), "torch._scaled_mm takes per-row scales from torch 2.5 on")
    require(capability() >= 89, "float8 needs compute capability 8.9")
    called("torch._scaled_mm")
    bias = None if bias is None else aligned(bias)
    with refusals("supported for row-wise scaling", "Rowwise scaling is not", NO_BIAS):
        return torch._scaled_mm(a, b, row_scale, column_scale, bias=bias, out_dtype=out_dtype)


@backend.kernel(
    "block_scaled_linear", dtypes=FLOATS, calls="torch.nn.functional.scaled_mm", reduced=["fp8_sums"]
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
) -> Tensor:
    require(hasattr(F, "scaled_mm"), f"torch {torch.__version__} has no scaled_mm")
    packed = format.endswith("4")
    fits = len(weight) % 16 == weight.shape[1] % 16 == 0
    require(fits, f"N must be a multiple of 16, and K of {32 if packed else 16}")
    require(format != "mxfp4" or out_dtype == torch.bfloat16, "the mxfp4 kernel gives bfloat16 only")
    tokens = len(x)
    if format == "fp8" and tokens % 4:  # cuBLAS needs a multiple of 4, so servers pad
        padding = (0, 0, 0, -tokens % 4)
        x, x_scale = F.pad(x.view(torch.uint8), padding).view(x.dtype), F.pad(x_scale, padding)
    a, b = (aligned(each).view(torch.float4_e2m1fn_x2) if packed else aligned(each) for each in (x, weight))
    if format == "fp8":
        scaling = _hopper_scaling(x_scale, weight_scale)
    else:
        scaling = _blackwell_scaling(x_scale, weight_scale, global_scale)
    bias = None if bias is None else aligned(bias)
    with refusals("DeepSeek", "MXFP4 scaling", NO_BIAS):
        return F.scaled_mm(a, b.t(), **scaling, bias=bias, output_dtype=out_dtype)[:tokens]


def _hopper_scaling(x_scale: Tensor, weight_scale: Tensor) -> dict[str, Any]:
    require(capability() == 90, "torch has blocks of 128 on Hopper only")
    return {
        "scale_a": fresh(x_scale.T).T,
        "scale_recipe_a": F.ScalingType.BlockWise1x128,
        "scale_b": fresh(F.pad(weight_scale, (0, -weight_scale.shape[1] % 4))).T,
        "scale_recipe_b": F.ScalingType.BlockWise128x128,
    }


def _blackwell_scaling(x_scale: Tensor, weight_scale: Tensor, global_scale: Tensor | None) -> dict[str, Any]:
    require(capability() >= 100, "blocks of 16 and 32 need compute capability 10.0")
    is_mx = x_scale.dtype == torch.uint8
    a, b = (
        [tiled(each).view(torch.float8_e8m0fnu if is_mx else each.dtype)] for each in (x_scale, weight_scale)
    )
    recipes = [F.ScalingType.BlockWise1x32 if is_mx else F.ScalingType.BlockWise1x16]
    swizzles = [F.SwizzleType.SWIZZLE_32_4_4]
    if global_scale is not None:
        a.append(global_scale.reshape(1))
        b.append(global_scale.new_ones(1))
        recipes.append(F.ScalingType.TensorWise)
        swizzles.append(F.SwizzleType.NO_SWIZZLE)
    return {
        "scale_a": a,
        "scale_b": b,
        "scale_recipe_a": recipes,
        "scale_recipe_b": recipes,
        "swizzle_a": swizzles,
        "swizzle_b": swizzles,
    }


@backend.kernel(
    "weight_only_linear", dtypes=FLOATS, calls="torch._weight_int4pack_mm or torch._weight_int8pack_mm"
)
def weight_only_linear(
    x: Tensor, weight: Tensor, scales: Tensor, format: str, group_size: int, zeros: Tensor | None = None
) -> Tensor:
    require(format != "mxfp4", "torch has no product of 16-bit inputs and mxfp4 weights")
    if format == "int4":
        return _int4_product(x, weight, scales, group_size, zeros)
    require(release(torch) >= (2, 9), "torch._weight_int8pack_mm came to CUDA with torch 2.9")
    require(zeros is None and group_size == x.shape[1], "the int8 kernel takes one scale a row, and no zeros")
    called("torch._weight_int8pack_mm")
    signed = (weight ^ 128).view(torch.int8)
    # Some releases give float32.
    return torch._weight_int8pack_mm(aligned(x), signed, aligned(scales[:, 0])).to(x.dtype)


def _int4_product(x: Tensor, weight: Tensor, scales: Tensor, group_size: int, zeros: Tensor | None) -> Tensor:
    width = x.shape[1]
    require(release(torch) >= (2, 5), "torch takes packed int4 codes from 2.5 on")
    require(x.dtype == torch.bfloat16, "the int4 kernel takes bfloat16 only")
    require(group_size in (32, 64, 128, 256), "the int4 kernel takes groups of 32, 64, 128 or 256")
    require(
        width % group_size == 0 and len(weight) % 8 == 0,
        "the int4 kernel takes whole groups and tiles of 8 rows",
    )
    if width > 64 and width % 1024:
        assume("the int4 kernel takes a K that is not a multiple of 1,024, which torchao would pad")
    called("torch._weight_int4pack_mm")
    with conversion():
        # torch wants the first code in the high half, and its weight is (code - 8) * scale + offset.
        tiles = next(count for count in (8, 4, 2) if width % (16 * count) == 0)
        packed = torch._convert_weight_to_int4pack(fresh(weight << 4 | weight >> 4), tiles)
        offsets = scales * (0 if zeros is None else 8 - zeros.to(x.dtype))
    return torch._weight_int4pack_mm(
        aligned(x), packed, group_size, fresh(torch.stack([scales.T, offsets.T], -1))
    )
