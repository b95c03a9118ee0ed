"""Routing, grouped products and quantisation."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import assume

from .._shared.ascend.chips import Family, family, function
from .._shared.ascend.grouped_matmul import grouped_operands
from .._shared.vendor_library import require


def moe_topk(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    require(k <= 1024, "the routing kernels pick at most 1024 experts")
    if renormalize:
        weights, ids, _ = function("npu_moe_gating_top_k_softmax_v2")(logits, k=k, renorm=1)
    else:
        weights, ids, _ = function("npu_moe_gating_top_k_softmax")(logits, k=k)
    return weights, ids


def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    kernel = function("npu_grouped_matmul", needs="group_list_type")
    if family() is Family.P310:
        require(
            x.dtype == torch.float16 and weight.shape[1] % 16 == 0,
            "on the 310P, npu_grouped_matmul needs float16 and an output width that 16 divides",
        )
    x, weight, ends = grouped_operands(x, weight, group_sizes)
    y: Tensor = kernel([x], [weight], group_list=ends, group_list_type=0, group_type=0, split_item=2)[0]
    return y


def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    kernel = function("npu_dynamic_quant")
    _check_code_dtype(to)
    if not x.cpu().any(-1).all():
        assume("a row of zeros gives zero codes, though CANN's source divides by the row's largest value")
    codes, scale = kernel(x) if to == torch.int8 else kernel(x, dst_type=to)
    return codes, scale


def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    kernel = function("npu_quant_matmul")  # the 310P has it too, but without a scale per row
    _check_code_dtype(x.dtype)
    require(x.numel(), "npu_quant_matmul takes no empty tensor")
    require(max(weight.shape) <= 65535, "npu_quant_matmul takes widths up to 65535")
    bias = None if bias is None else bias.float()  # the one float dtype allowed with every output
    y: Tensor = kernel(x, weight.t(), weight_scale, pertoken_scale=x_scale, bias=bias, output_dtype=out_dtype)
    return y


def _check_code_dtype(dtype: torch.dtype) -> None:
    chip = family()
    require(dtype == torch.int8 or chip in (Family.A950, Family.UNKNOWN), f"{chip.value} has no float8")
