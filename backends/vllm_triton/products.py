"""Matrix products, and the quantisers of their inputs."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import conversion

from .._shared import triton_setup
from .._shared.layouts import dense, fresh, unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import entry, imported
from ..vllm.experts import MOE
from ..vllm.quantization import UTILS, shaped_like
from .attention import require_float8
from .base import kernel
from .layers import INVARIANT


@kernel("linear", calls="linear_batch_invariant")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return entry(f"{INVARIANT}.linear_batch_invariant")(x, weight, bias)


@kernel("batched_matmul", calls="matmul_batch_invariant")
def batched_matmul(a: Tensor, b: Tensor) -> Any:
    require(min(a.dim(), b.dim()) >= 2, "vLLM's batch-invariant product takes no vectors")
    return entry(f"{INVARIANT}.matmul_batch_invariant")(a, b)


@kernel("quantize", calls="per_token_quant_int8")
def quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    require(to == torch.int8, "vLLM's Triton quantiser for each token gives int8")
    require(not triton_setup.interpreted(), "Triton's interpreter lacks libdevice's round")
    return shaped_like(x, *entry(f"{UTILS}.int8_utils.per_token_quant_int8")(x.flatten(0, -2)))


@kernel("block_quantize", calls="_mxfp8_e4m3_quantize_triton")
def block_quantize(x: Tensor, format: str, round_up: bool = False) -> Any:
    require(format == "mxfp8" and round_up, "vLLM's Triton quantiser gives mxfp8, with scales rounded up")
    require(not triton_setup.interpreted(), "Triton's interpreter does not round to the nearest float8")
    require_float8()
    return entry(f"{UTILS}.mxfp8_utils._mxfp8_e4m3_quantize_triton")(x)


@kernel("scaled_linear", calls="triton_scaled_mm", reduced=["fp8_sums"])
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Any:
    require(x.numel() and weight.numel(), "triton_scaled_mm takes no empty matrix")
    if x.dtype != torch.int8:
        require_float8()
    name = "vllm.model_executor.layers.quantization.compressed_tensors.triton_scaled_mm.triton_scaled_mm"
    scales = (x_scale.contiguous(), weight_scale.contiguous())
    return entry(name)(fresh(x), fresh(weight).t(), *scales, out_dtype, dense(bias))


@kernel("block_scaled_linear", calls="w8a8_triton_block_scaled_mm", reduced=["fp8_sums"])
def block_scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    format: str,
    out_dtype: torch.dtype,
    pow2_scales: bool = False,
) -> Any:
    require(format == "fp8", "vLLM's Triton product takes fp8 blocks")
    require_float8()
    multiply = entry(f"{UTILS}.fp8_utils.w8a8_triton_block_scaled_mm")
    return multiply(x.contiguous(), weight, x_scale, weight_scale, [128, 128], out_dtype)


def _grouped(
    x: Tensor, weight: Tensor, group_sizes: Tensor, dtype: torch.dtype, scales: tuple[Tensor | None, ...]
) -> Tensor:
    """One product of the fused experts, in which each row has one expert."""
    experts, width, depth = weight.shape
    is_float8, is_int8 = x.dtype == torch.float8_e4m3fn, x.dtype == torch.int8
    tiles = imported(f"{MOE}.fused_moe.get_default_config")(
        len(x), experts, width, depth, 1, "fp8_w8a8" if is_float8 else "int8_w8a8" if is_int8 else None
    )
    with conversion():  # each expert's row numbers fill whole tiles, and len(x) stands for no row
        groups = torch.arange(len(x), dtype=torch.int32).split(group_sizes.tolist())
        padded = [F.pad(each, (0, -len(each) % tiles["BLOCK_SIZE_M"]), value=len(x)) for each in groups]
        owners = [e for e, each in enumerate(padded) for _ in range(len(each) // tiles["BLOCK_SIZE_M"])]
        rows = torch.cat(padded).to(x.device)
    out = x.new_empty(len(x), 1, width, dtype=dtype)
    entry(f"{MOE}.fused_moe.invoke_fused_moe_triton_kernel")(
        *(x, unit_last_stride(weight), out, *scales, None, rows),
        *(torch.tensor(each, dtype=torch.int32, device=x.device) for each in (owners, [len(rows)])),
        mul_routed_weight=False,
        top_k=1,
        config=tiles,
        compute_type=getattr(imported("vllm.triton_utils.tl"), str(dtype).removeprefix("torch.")),
        use_fp8_w8a8=is_float8,
        use_int8_w8a8=is_int8,
        use_int8_w8a16=False,
        use_int4_w4a16=False,
        per_channel_quant=is_float8 or is_int8,
    )
    return out[:, 0]


@kernel("grouped_linear", calls="invoke_fused_moe_triton_kernel")
def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    return _grouped(x, weight, group_sizes, x.dtype, (None, None))


@kernel("scaled_grouped_linear", calls="invoke_fused_moe_triton_kernel", reduced=["fp8_sums"])
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    if x.dtype != torch.int8:
        require_float8()
    return _grouped(x, weight, group_sizes, out_dtype, (x_scale[:, None], weight_scale[..., None]))
