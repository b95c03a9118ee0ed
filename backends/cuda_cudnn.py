"""cuDNN's attention kernel, forced through torch."""

from torch.nn.attention import SDPBackend

from kconform import Backend

from ._shared.forced_sdpa import add_attention

backend = Backend(
    "cuda_cudnn",
    "cuda",
    description="cuDNN's attention through torch, forced",
    env={"TORCH_CUDNN_SDPA_ENABLED": "1"},  # torch 2.4 hides the kernel without it
)
add_attention(backend, SDPBackend.CUDNN_ATTENTION)
