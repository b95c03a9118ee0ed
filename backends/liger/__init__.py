"""Liger Kernel's Triton kernels, with the defaults of `liger_kernel.transformers.functional`."""

from . import embedding, experts, layers, training
from .base import backend

__all__ = ["backend", "embedding", "experts", "layers", "training"]
