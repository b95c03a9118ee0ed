"""vLLM's CUDA custom ops and its build of FlashAttention 2. They serve inference, so none has a backward."""

from . import attention, layers, quantization
from .base import backend

__all__ = ["attention", "backend", "layers", "quantization"]
