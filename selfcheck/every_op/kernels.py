"""For each single-device op, the correct kernel that its faults start from."""

from .._shared.types import Kernel
from ..attention import kernels as attention
from ..block_formats import kernels as block_formats
from ..convolution import kernels as convolution
from ..delta_rule import kernels as delta_rule
from ..dropout import kernels as dropout
from ..elementwise import kernels as elementwise
from ..experts import kernels as experts
from ..feed_forward import kernels as feed_forward
from ..fused_experts import kernels as fused_experts
from ..fused_loss import kernels as fused_loss
from ..fused_quantization import kernels as fused_quantization
from ..gated_norm import kernels as gated_norm
from ..indexer import kernels as indexer
from ..indexing import kernels as indexing
from ..kv_cache import kernels as kv_cache
from ..merging import kernels as merging
from ..norms import kernels as norms
from ..optimizer import kernels as optimizer
from ..permutation import kernels as permutation
from ..quantization import kernels as quantization
from ..reduction import kernels as reduction
from ..rotary import kernels as rotary
from ..routing import kernels as routing
from ..sampling import kernels as sampling
from ..serving_attention import kernels as serving_attention
from ..softmax import kernels as softmax
from ..sorting import kernels as sorting
from ..state_space import kernels as state_space
from ..vision import kernels as vision

_FAMILIES = (
    attention,
    block_formats,
    convolution,
    delta_rule,
    dropout,
    elementwise,
    experts,
    feed_forward,
    fused_experts,
    fused_loss,
    fused_quantization,
    gated_norm,
    indexer,
    indexing,
    kv_cache,
    merging,
    norms,
    optimizer,
    permutation,
    quantization,
    reduction,
    rotary,
    routing,
    sampling,
    serving_attention,
    softmax,
    sorting,
    state_space,
    vision,
)

CORRECT: dict[str, Kernel] = {op: kernel for each in _FAMILIES for op, kernel in each.CORRECT.items()}
# Each op's tensors, with its main input first and, last, one that a kernel might prepare once and keep.
OPERANDS: dict[str, str] = {op: names for each in _FAMILIES for op, names in each.OPERANDS.items()}
FORWARD_ONLY = {op for each in _FAMILIES for op in each.FORWARD_ONLY}
