"""The layers of transformers' models, which define them for most users."""

from . import (
    attention,
    convolution,
    delta_rule,
    experts,
    gated_norm,
    indexer,
    layers,
    quantized,
    serving_attention,
    state_space,
    training,
)
from .base import backend

__all__ = [
    "attention",
    "backend",
    "convolution",
    "delta_rule",
    "experts",
    "gated_norm",
    "indexer",
    "layers",
    "quantized",
    "serving_attention",
    "state_space",
    "training",
]
