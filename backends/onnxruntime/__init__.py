"""ONNX Runtime's kernels for the standard operators, and Microsoft's where the standard has none."""

from . import indexing, layers, pointwise, vision
from .base import backend

__all__ = ["backend", "indexing", "layers", "pointwise", "vision"]
