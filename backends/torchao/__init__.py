"""torchao's quantisers and quantised products, on the paths that need no particular accelerator."""

from . import products, quantizers
from .base import backend

__all__ = ["backend", "products", "quantizers"]
