"""torch's memory-efficient attention kernel, forced."""

from torch.nn.attention import SDPBackend

from kconform import Backend

from ._shared.forced_sdpa import add_attention

backend = Backend("cuda_efficient", "cuda", description="torch's memory-efficient attention, forced")
add_attention(backend, SDPBackend.EFFICIENT_ATTENTION, ("float16", "bfloat16", "float32"))
