"""FlashInfer, the kernels that SGLang and vLLM serve with. It has no backward."""

from . import attention, experts, layers, paged, products, recurrent, sampling
from .base import backend

__all__ = ["attention", "backend", "experts", "layers", "paged", "products", "recurrent", "sampling"]
