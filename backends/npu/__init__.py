"""Huawei Ascend: torch_npu's fused ops and ATen kernels, and HCCL. docs/vendors/ascend.md has the limits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kconform import Backend

from .._shared.ascend.fused_infer import NAME as FUSED_INFER
from .._shared.ascend.fused_infer import read_lengths
from . import (
    across_ranks,
    attention,
    experts,
    layers,
    losses,
    paged,
    products,
    quantizers,
    recurrent,
    sampling,
    sparse,
)

# For these, what torch_npu offers is its kernel for the ATen op.
_ATEN = (
    "adamw batched_matmul binary cast conv cumsum dropout embedding gather group_norm index_add interpolate "
    "reduce sample sort topk unary"
)
_HCCL = "all_gather all_reduce all_to_all pipeline_exchange reduce_scatter"

backend = Backend(
    "npu",
    "npu",
    extends="cpu",
    inherit=[*_ATEN.split(), *_HCCL.split()],
    description="torch_npu's kernels on Huawei Ascend, and HCCL",
)

BFLOAT16 = ["bfloat16"]
HALVES = ["float16", *BFLOAT16]
FLOATS = [*HALVES, "float32"]


def _add(adapter: Callable[..., Any], dtypes: list[str], calls: str, **options: Any) -> None:
    """Each adapter has its op's name. `calls` is without `torch_npu.`."""
    backend.kernel(adapter.__name__, dtypes=dtypes, calls=f"torch_npu.{calls}", **options)(adapter)


_add(attention.attention, FLOATS, "npu_fusion_attention or _v2")
_add(attention.attention_varlen, FLOATS, "npu_fusion_attention or _v2")

_add(paged.paged_attention, HALVES, "npu_incre_flash_attention")
_add(paged.paged_prefill, HALVES, f"{FUSED_INFER} or _v2", prepare=read_lengths)
_add(paged.mla_decode, HALVES, FUSED_INFER, prepare=read_lengths)
_add(
    paged.kv_cache_write,
    FLOATS,
    "npu_scatter_pa_kv_cache or _npu_reshape_and_cache",
    prepare=paged.note_padding,
)
_add(sparse.sparse_attention, HALVES, "npu_sparse_flash_attention", prepare=sparse.note_empty_lists)
_add(sparse.sparse_indexer, HALVES, "npu_lightning_indexer")
_add(sparse.merge_attention, FLOATS, "npu_attention_update", prepare=sparse.note_empty_parts)
_add(layers.qk_norm_rope, HALVES, "npu_qkv_rms_norm_rope_cache")

_add(
    recurrent.gated_delta_rule,
    BFLOAT16,
    "npu_chunk_gated_delta_rule",
    backward=False,
    prepare=recurrent.check_decay,
)
_add(
    recurrent.gated_delta_step, BFLOAT16, "npu_recurrent_gated_delta_rule", prepare=recurrent.check_no_padding
)
_add(
    recurrent.causal_conv1d,
    HALVES,
    "npu_fused_causal_conv1d",
    backward=False,
    prepare=recurrent.check_no_empty_sequence,
)
_add(recurrent.causal_conv1d_step, HALVES, "npu_fused_causal_conv1d")

_add(layers.rope, FLOATS, "npu_rotary_mul")
_add(layers.ffn, HALVES, "npu_ffn", backward=False)
_add(layers.rms_norm, FLOATS, "npu_rms_norm or npu_gemma_rms_norm")
_add(layers.add_rms_norm, FLOATS, "npu_add_rms_norm", backward=False)
backend.kernel(
    "activation",
    dtypes=FLOATS,
    calls="torch.nn.functional.relu, silu, torch_npu.npu_gelu, npu_geglu, npu_swiglu or npu_clipped_swiglu",
)(layers.activation)
backend.kernel(
    "softmax",
    dtypes=FLOATS,
    calls="torch.softmax or torch_npu.npu_scaled_masked_softmax",
    prepare=layers.note_low_scores,
)(layers.softmax)
backend.kernel("linear", dtypes=FLOATS, calls="torch.nn.functional.linear")(layers.linear)
backend.kernel("layer_norm", dtypes=FLOATS, calls="torch.nn.functional.layer_norm")(layers.layer_norm)

_add(losses.cross_entropy, FLOATS, "npu_cross_entropy_loss", prepare=losses.note_negative_targets)
_add(losses.linear_cross_entropy, HALVES, "npu_fused_linear_online_max_sum", composed=True)
_add(sampling.top_k_top_p, FLOATS, "npu_top_k_top_p or npu_top_k_top_p_sample", prepare=sampling.check_top_k)

_add(experts.moe_topk, FLOATS, "npu_moe_gating_top_k_softmax or _v2")
_add(experts.moe_route, FLOATS, "npu_moe_gating_top_k")
_add(experts.moe_permute, FLOATS, "npu_moe_token_permute")
_add(experts.moe_unpermute, FLOATS, "npu_moe_token_unpermute")
_add(experts.grouped_linear, FLOATS, "npu_grouped_matmul", backward=False)
_add(experts.fused_moe, FLOATS, "npu_grouped_matmul", backward=False, composed=True)

_add(quantizers.quantize, HALVES, "npu_dynamic_quant", prepare=quantizers.note_zero_rows)
_add(
    quantizers.add_rms_norm_quantize,
    HALVES,
    "npu_add_rms_norm_dynamic_quant",
    prepare=quantizers.note_zero_rows,
)
_add(quantizers.activation_quantize, HALVES, "npu_dequant_swiglu_quant", prepare=quantizers.note_zero_rows)
_add(quantizers.block_quantize, HALVES, "npu_dynamic_block_quant or npu_dynamic_mx_quant")
_add(products.scaled_linear, HALVES, "npu_quant_matmul")
_add(products.block_scaled_linear, FLOATS, "npu_quant_matmul")
_add(products.scaled_grouped_linear, HALVES, "npu_grouped_matmul")
_add(products.weight_only_linear, HALVES, "npu_weight_quant_batchmatmul", prepare=products.sign_weight)

_add(across_ranks.all_reduce_rms_norm, FLOATS, "npu_add_rms_norm", composed=True, overwrites=["x"])
_add(across_ranks.linear_reduce_scatter, HALVES, "npu_mm_reduce_scatter_base")
