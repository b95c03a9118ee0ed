"""How correct kernels round a layer norm: the errors that a large mean brings."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kconform.contract import estimating, in_float32, rounding_error

# In narrower rows, a running mean errs no more than a sum does.
_DRIFTING_WIDTH = 256


def standardized(x: Tensor, eps: float) -> Tensor:
    """A term of the form `t - t.detach()` is zero, and moves only gradients."""
    with in_float32():
        values, mean = x.detach(), x.mean(-1, keepdim=True)
        level = mean.detach()
        drift = rounding_error(_running_mean_drift(values, level)) if x.shape[-1] >= _DRIFTING_WIDTH else 0
        # A kernel may scale first, as x * rstd - mean * rstd, and so round at the size of x.
        centred = x - (level + drift) + rounding_error(values + 2 * level)
        if x.requires_grad:
            # A backward of the form a * dy + b * x + c rounds b's own error again, at the size of x.
            variance = centred.detach().square().mean(-1, keepdim=True) + eps
            centred = centred + (x - values) * rounding_error(values.square() * (2.0**-22 / variance))
        # Fused backwards take the variance not to depend on the mean, so the mean's error stays in them.
        inverse = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        centred = centred - (mean - level)
        # Some take sum(dy * x) - sum(dy) * mean, and both running sums round at the size of x.
        long_sums = rounding_error((level * (2 + 0.5 * x.shape[-1] ** 0.5)).expand_as(x))
        gradient_only = (inverse - inverse.detach()) * long_sums
        # In a constant row, the kernel's variance is exact and does not damp those errors, as this one does.
        undamped = rounding_error(mean_in_spreads(values, eps).expand_as(x))
    return centred * inverse + gradient_only + undamped


@estimating()
def _running_mean_drift(x: Tensor, mean: Tensor) -> Tensor:
    """What Welford's mean loses in float32, as the size of a value that one rounding moves as far.

    Each update is rounded to the mean's last place, and like values all round the same way.
    """
    counts = torch.arange(1, x.shape[-1] + 1, dtype=x.dtype)
    size = mean.abs().clamp_min(1e-12).log2().floor().exp2()
    places = (x - x.cumsum(-1) / counts) / (counts * (size * 2.0**-23))
    # A place is two unit roundoffs, and a uniform error's spread is 1/√3 of its bound.
    return ((places.round() - places) * counts).mean(-1, keepdim=True) * size * (2 * 3**0.5)


def mean_in_spreads(rows: Tensor, eps: float) -> Tensor:
    """Free of noise, which would give a constant row a spread."""
    with _disable_current_modes():
        mean = rows.mean(-1, keepdim=True)
        return mean * ((rows - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
