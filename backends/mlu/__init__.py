"""Cambricon's fused inference kernels. None has a backward; index tensors are int32."""

from . import attention, layers, quantization
from .library import backend

__all__ = ["attention", "backend", "layers", "quantization"]
