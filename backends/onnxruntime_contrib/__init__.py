"""The `com.microsoft` operators that ONNX Runtime's own exporters put in place of the standard ones."""

from . import (
    attention,
    convolution,
    delta_rule,
    experts,
    gated_norm,
    layers,
    quantized,
    serving_attention,
    state_space,
)
from .base import backend

__all__ = [
    "attention",
    "backend",
    "convolution",
    "delta_rule",
    "experts",
    "gated_norm",
    "layers",
    "quantized",
    "serving_attention",
    "state_space",
]
