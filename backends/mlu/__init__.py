"""Cambricon's fused kernels, called as its vLLM plugin calls them. Index tensors are int32."""

from . import (
    attention,
    cache_writes,
    experts,
    layers,
    paged_attention,
    quantization,
    quantized_products,
    recurrent,
    sampling,
    sparse_attention,
)
from .library import backend

__all__ = [
    "attention",
    "backend",
    "cache_writes",
    "experts",
    "layers",
    "paged_attention",
    "quantization",
    "quantized_products",
    "recurrent",
    "sampling",
    "sparse_attention",
]
