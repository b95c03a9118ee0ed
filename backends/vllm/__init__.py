"""The kernels that vLLM serves with, on a CUDA GPU or in its CPU build. None has a backward."""

from . import (
    attention,
    collectives,
    cpu_attention,
    cpu_layers,
    experts,
    latent_attention,
    layers,
    products,
    quantization,
    recurrent,
    rotary,
    sampling,
)
from .base import backend

__all__ = [
    "attention",
    "backend",
    "collectives",
    "cpu_attention",
    "cpu_layers",
    "experts",
    "latent_attention",
    "layers",
    "products",
    "quantization",
    "recurrent",
    "rotary",
    "sampling",
]
