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
