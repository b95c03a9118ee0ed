"""flash-linear-attention's Triton kernels."""

from . import (
    attention,
    convolution,
    delta_rule,
    gated_norm,
    indexer,
    layers,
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
    "gated_norm",
    "indexer",
    "layers",
    "serving_attention",
    "state_space",
    "training",
]
