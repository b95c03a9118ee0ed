"""The noise model: a reference run with every intermediate off by one rounding error."""

from kconform.noise.like_terms import nearly_constant
from kconform.noise.marks import (
    estimating,
    gradient_error,
    in_float32,
    in_noisy_run,
    reduced_modes,
    rounding_error,
)
from kconform.noise.mode import Disturbance
from kconform.noise.precision import PRECISIONS

__all__ = [
    "PRECISIONS",
    "Disturbance",
    "estimating",
    "gradient_error",
    "in_float32",
    "in_noisy_run",
    "nearly_constant",
    "reduced_modes",
    "rounding_error",
]
