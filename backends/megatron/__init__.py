"""Megatron Core's own layers, without Transformer Engine or Apex."""

from __future__ import annotations

from kconform import Backend

from . import attention, experts, layers, pipeline, rotary, start, training

backend = Backend("megatron", description="Megatron Core's local layers", libraries=["megatron-core"])
backend.setup(start.start)

# Angles, routing scores, losses and the fused activations' constants are float32 whatever the input.
DTYPES = ("float16", "bfloat16", "float32")

backend.kernel("attention", calls="megatron.core DotProductAttention")(attention.attention)
backend.kernel("self_attention", calls="megatron.core SelfAttention")(attention.self_attention)
backend.kernel("softmax", calls="megatron.core FusedScaleMaskSoftmax")(attention.softmax)
backend.kernel("rope", calls="megatron.core apply_rotary_pos_emb")(rotary.rope)
backend.kernel("rope_table", dtypes=DTYPES)(rotary.rope_table)
backend.kernel("ffn", calls="megatron.core MLP")(layers.ffn)
backend.kernel("linear", calls="megatron.core ColumnParallelLinear")(layers.linear)
backend.kernel("activation", dtypes=DTYPES)(layers.activation)
backend.kernel("moe_topk", dtypes=DTYPES, calls="megatron.core topk_routing_with_score_function")(
    layers.moe_topk
)
backend.kernel("moe_route", dtypes=DTYPES, calls="megatron.core topk_routing_with_score_function")(
    experts.moe_route
)
backend.kernel("moe_permute", calls="megatron.core moe_utils.permute")(experts.moe_permute)
backend.kernel("moe_unpermute", calls="megatron.core moe_utils.unpermute")(experts.moe_unpermute)
backend.kernel(
    "cross_entropy", dtypes=DTYPES, overwrites=["logits"], calls="megatron.core vocab_parallel_cross_entropy"
)(layers.cross_entropy)
backend.kernel(
    "linear_cross_entropy",
    dtypes=DTYPES,
    calls="megatron.core fused_vocab_parallel_cross_entropy",
    composed=True,
)(training.linear_cross_entropy)
backend.kernel("linear_reduce_scatter", calls="megatron.core RowParallelLinear")(
    training.linear_reduce_scatter
)
backend.kernel("pipeline_exchange", calls=f"{pipeline.EXCHANGE}, batched")(pipeline.pipeline_exchange)
