"""vLLM's Triton kernels: compiled on a GPU, or run by Triton's interpreter where there is none."""

from . import attention, layers, products
from .base import backend

__all__ = ["attention", "backend", "layers", "products"]
