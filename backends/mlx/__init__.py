"""Apple's MLX, on its default device: Metal on a Mac, and else the CPU."""

from . import layers, tensor_ops
from .base import backend

__all__ = ["backend", "layers", "tensor_ops"]
