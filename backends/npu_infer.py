"""`npu`, in the modes that vllm-ascend serves with."""

from __future__ import annotations

import torch
from torch import Tensor

from kconform import Backend, Session

from ._shared.ascend import fused_infer
from ._shared.ascend.chips import require_chip, require_codes
from ._shared.ascend.fusion_attention import Window
from ._shared.ascend.graphs import StagedWeight
from ._shared.ascend.grouped_matmul import grouped_operands
from ._shared.ascend.internal_formats import fractal_nz, pin_internal_formats
from ._shared.ascend.paged_decode import decode_arguments
from ._shared.vendor_library import require
from .npu import FLOATS, HALVES, experts, products

backend = Backend(
    "npu_infer",
    "npu",
    extends="npu",
    description="torch_npu's kernels in the modes that vllm-ascend serves with",
)
_tiled_weight = StagedWeight()


@backend.setup
def allow_fractal_nz(session: Session) -> None:
    pin_internal_formats(session, allowed=True)


backend.kernel("moe_permute", dtypes=FLOATS, calls="torch_npu.npu_moe_init_routing_v2")(experts.dispatch)


@backend.kernel(
    "paged_attention",
    dtypes=HALVES,
    calls=f"torch_npu.{fused_infer.NAME} or _v2",
    prepare=fused_infer.read_lengths,
)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float,
    window: Window = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_lse: bool = False,
) -> fused_infer.Result:
    if q.shape[2] in fused_infer.PACKED_HEAD_SIZES and alibi_slopes is None:
        return fused_infer.packed_attention(
            q, k_cache, v_cache, block_table, scale, window, sinks, return_lse
        )
    # vllm-ascend has no use for the BSH layout, but that takes other head sizes, and a bias.
    require(sinks is None, "sinks need the TND layout: a head size of 64 or 128, and no ALiBi")
    require(q.shape[2] % 8 == 0, f"{fused_infer.NAME} needs heads of a multiple of 16 bytes")
    lengths = fused_infer.step.key_counts
    options = decode_arguments(q, k_cache, block_table, seq_lens, lengths, window, alibi_slopes)
    operands = q.flatten(1).unsqueeze(1), k_cache.flatten(2), v_cache.flatten(2)
    return fused_infer.attend(*operands, q.shape, scale, return_lse, options)


def tile_weight(weight: Tensor) -> None:
    """As vllm-ascend does when it loads a model."""
    require_chip("npu_quant_matmul")
    require_codes(weight.dtype)
    *_, outputs, inputs = weight.shape
    if weight.dim() == 2:
        require(min(outputs, inputs) > 1, "a weight in FRACTAL_NZ has no width of 1")
    else:
        require(
            weight.numel() and inputs % 16 == 0 and outputs % 32 == 0,
            "experts in FRACTAL_NZ need an input width that 16 divides, and an output width that 32 divides",
        )
    _tiled_weight.put(fractal_nz(weight.mT))


@backend.kernel("scaled_linear", dtypes=HALVES, calls="torch_npu.npu_quant_matmul", prepare=tile_weight)
def scaled_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    return products.scaled_product(x, _tiled_weight.tensor, x_scale, weight_scale, out_dtype, bias)


@backend.kernel(
    "scaled_grouped_linear", dtypes=HALVES, calls="torch_npu.npu_grouped_matmul", prepare=tile_weight
)
def scaled_grouped_linear(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    group_sizes: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    x, _, ends = grouped_operands(x, weight, group_sizes)
    return products.scaled_grouped_product(x, _tiled_weight.tensor, ends, x_scale, weight_scale, out_dtype)
