"""Huawei Ascend: torch_npu's fused ops, and HCCL. docs/vendors/ascend.md lists the limits."""

from kconform import Backend

from . import attention, experts, layers, paged

backend = Backend(
    "npu",
    "npu",
    extends="cpu",
    inherit=["all_gather", "all_reduce", "all_to_all", "pipeline_exchange", "reduce_scatter"],
    description="torch_npu's fused ops on Huawei Ascend, and HCCL",
)

HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32"]
# These kernels return their input's dtype, where the op asks for a float32 result.
FLOAT32 = ["float32"]

backend.kernel("attention", dtypes=FLOATS)(attention.attention)
backend.kernel("attention_varlen", dtypes=FLOATS)(attention.attention_varlen)
backend.kernel("paged_attention", dtypes=HALVES)(paged.paged_attention)
backend.kernel("kv_cache_write", dtypes=FLOATS)(paged.kv_cache_write)

backend.kernel("rope", dtypes=FLOATS)(layers.rope)
backend.kernel("ffn", dtypes=HALVES, backward=False)(layers.ffn)
backend.kernel("activation", dtypes=FLOATS)(layers.activation)
backend.kernel("linear", dtypes=FLOATS, calls="torch.nn.functional.linear")(layers.linear)
backend.kernel("rms_norm", dtypes=FLOATS)(layers.rms_norm)
backend.kernel("add_rms_norm", dtypes=FLOATS, backward=False)(layers.add_rms_norm)
backend.kernel("layer_norm", dtypes=FLOATS, calls="torch.nn.functional.layer_norm")(layers.layer_norm)
backend.kernel("softmax", dtypes=FLOATS)(layers.softmax)
backend.kernel("cross_entropy", dtypes=FLOAT32)(layers.cross_entropy)

backend.kernel("moe_topk", dtypes=FLOAT32)(experts.moe_topk)
backend.kernel("grouped_linear", dtypes=FLOATS, backward=False)(experts.grouped_linear)
backend.kernel("quantize", dtypes=HALVES)(experts.quantize)
backend.kernel("scaled_linear", dtypes=HALVES)(experts.scaled_linear)
