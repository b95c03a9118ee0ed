"""For each single-device op, the correct kernel that its faults start from."""

from .._shared.types import Kernel
from ..attention import kernels as attention
from ..experts import kernels as experts
from ..feed_forward import kernels as feed_forward
from ..kv_cache import kernels as kv_cache
from ..norms import kernels as norms
from ..quantization import kernels as quantization
from ..rotary import kernels as rotary
from ..softmax import kernels as softmax

CORRECT: dict[str, Kernel] = {
    op: kernel
    for family in (attention, experts, feed_forward, kv_cache, norms, quantization, rotary, softmax)
    for op, kernel in family.CORRECT.items()
}

# Each op's tensors, with its main input first and, last, one that a kernel might prepare once and keep.
OPERANDS = {
    "activation": "x",
    "add_rms_norm": "x residual weight",
    "attention": "q k v bias alibi_slopes mask",
    "attention_varlen": "q k v cu_seqlens_k",
    "cross_entropy": "logits target",
    "ffn": "x down_weight gate_weight up_bias gate_bias down_bias up_weight",
    "grouped_linear": "x weight group_sizes",
    "kv_cache_write": "k v slots",
    "layer_norm": "x bias weight",
    "linear": "x bias weight",
    "moe_topk": "logits",
    "paged_attention": "q k_cache v_cache seq_lens block_table",
    "quantize": "x",
    "rms_norm": "x weight",
    "rope": "x sin cos",
    "rope_table": "positions",
    "scaled_linear": "x weight x_scale bias weight_scale",
    "self_attention": "x qkv_bias out_weight mask qkv_weight",
    "softmax": "x mask",
}
FORWARD_ONLY = ("kv_cache_write", "moe_topk", "paged_attention", "quantize", "rope_table", "scaled_linear")
