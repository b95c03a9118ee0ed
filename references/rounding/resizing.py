"""How correct kernels round a resizing: not axis by axis, but with one sum for each pixel's gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32

from .._nearest import pixels_of

# The pixels along one axis that a result is made of.
_TAPS = {"bilinear": 2, "bicubic": 4}


def with_one_sum(interpolate: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def model(x: Tensor, size: Sequence[int], mode: str, **options: Any) -> Tensor:
        x = x.view_as(x)
        y = interpolate(x, size, mode, **options)
        if mode not in _TAPS or not x.requires_grad or y.numel() <= x.numel():
            return y
        errors: list[Tensor] = []

        @in_float32()
        def measure(upstream: Tensor) -> None:
            # The sum of the results nearest to a pixel is as large as the true one, and has fewer terms.
            terms = (2, pixels_of(x, size).flatten(), upstream.flatten(2))
            summed = torch.zeros_like(x).flatten(2).index_add(*terms)
            with estimating():
                exact = torch.zeros_like(x).flatten(2).index_add(*terms)
            errors.append((summed - exact).view(x.shape) * _TAPS[mode])

        y.register_hook(measure)
        x.register_hook(in_float32()(lambda gradient: gradient + errors.pop()))
        return y

    return model
