"""The noise model: a reference run with every intermediate off by one rounding error."""

from kconform.noise.mode import (
    PRECISIONS,
    Disturbance,
    gradient_error,
    in_float32,
    in_noisy_run,
    rounding_error,
)

__all__ = ["PRECISIONS", "Disturbance", "gradient_error", "in_float32", "in_noisy_run", "rounding_error"]
