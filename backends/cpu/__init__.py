"""torch's own kernels. They run on any device, so other backends extend this one.

An op is composed from smaller ones only where torch has no fused kernel for it.
"""

from . import (
    attention,
    block_quantize,
    collectives,
    convolution,
    delta_rule,
    experts,
    fused_quantization,
    gated_norm,
    indexer,
    indexing,
    layers,
    merging,
    moe,
    pointwise,
    qk_norm_rope,
    quantized_products,
    sampling,
    serving_attention,
    state_space,
    training,
    vision,
)
from .base import backend

__all__ = [
    "backend",
    "block_quantize",
    "convolution",
    "delta_rule",
    "fused_quantization",
    "gated_norm",
    "indexer",
    "indexing",
    "merging",
    "moe",
    "pointwise",
    "qk_norm_rope",
    "quantized_products",
    "sampling",
    "serving_attention",
    "state_space",
    "training",
    "vision",
]

_F = "torch.nn.functional."

backend.kernel("attention")(attention.attention)
backend.kernel("attention_varlen", composed=True)(attention.attention_varlen)
backend.kernel("paged_attention", composed=True)(attention.paged_attention)
backend.kernel("kv_cache_write", calls="torch.Tensor.index_put_", composed=True)(attention.kv_cache_write)
backend.kernel("self_attention", composed=True)(attention.self_attention)

backend.kernel("rope", calls="torch.mul", composed=True)(layers.rope)
backend.kernel("rope_table", calls="torch.cos and sin", composed=True)(layers.rope_table)
backend.kernel("ffn", calls=_F + "linear", composed=True)(layers.ffn)
backend.kernel("activation")(layers.activation)
backend.kernel("linear", calls=_F + "linear")(layers.linear)
backend.kernel("rms_norm", calls=_F + "rms_norm")(layers.rms_norm)
backend.kernel("add_rms_norm", calls=_F + "rms_norm", composed=True)(layers.add_rms_norm)
backend.kernel("layer_norm", calls=_F + "layer_norm")(layers.layer_norm)
backend.kernel("softmax")(layers.softmax)
backend.kernel("cross_entropy", calls=_F + "cross_entropy")(layers.cross_entropy)

backend.kernel("moe_topk", calls="torch.softmax and topk", composed=True)(experts.moe_topk)
backend.kernel("grouped_linear", calls=_F + "linear", composed=True)(experts.grouped_linear)
backend.kernel("quantize", calls="torch.amax and round", composed=True)(experts.quantize)
backend.kernel("scaled_linear")(experts.scaled_linear)

backend.setup(collectives.remember_device)
backend.kernel("all_reduce")(collectives.all_reduce)
backend.kernel("all_gather")(collectives.all_gather)
backend.kernel("reduce_scatter")(collectives.reduce_scatter)
backend.kernel("all_to_all", calls="torch.distributed.all_to_all_single")(collectives.all_to_all)
backend.kernel("pipeline_exchange", calls="torch.distributed.batch_isend_irecv", composed=True)(
    collectives.pipeline_exchange
)
