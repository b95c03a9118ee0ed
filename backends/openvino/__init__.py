"""OpenVINO's operations, on its CPU plugin."""

from . import layers, tensor_ops
from .base import backend

__all__ = ["backend", "layers", "tensor_ops"]
