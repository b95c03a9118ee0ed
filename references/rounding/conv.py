"""How correct kernels round a convolution: libraries choose Winograd's or Fourier's transform by themselves.

A transform mixes the pixels of a tile, or of a whole image. So its error follows each channel's largest
pixel, even in a result whose own window holds only small ones. The transformed values are float32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

# In float32 roundings. Winograd's tiles of 6, the largest in use, amplify most.
_TRANSFORM_ERROR = 64.0


def with_transforms(conv: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def model(x: Tensor, weight: Tensor, groups: int, **options: Any) -> Tensor:
        if not len(x) or not x.is_floating_point():
            return conv(x, weight, groups=groups, **options)
        peaks = _peaks(x, groups)
        norms = _squared_norms(weight).unflatten(0, (groups, -1))
        sizes: dict[str, Tensor] = {}

        def measure(upstream: Tensor) -> None:
            with in_float32(), estimating():
                sizes["x"] = torch.einsum("ngo,goc->ngc", _peaks(upstream, groups), norms).flatten(1)
                totals = _squared_norms(upstream).unflatten(1, (groups, -1))
                sizes["weight"] = torch.einsum("ngo,ngc->goc", totals, peaks).flatten(0, 1)

        def marked(name: str, operand: Tensor) -> Tensor:
            operand = operand.view_as(operand)
            if operand.requires_grad:
                operand.register_hook(lambda gradient: _disturbed(gradient, sizes[name]))
            return operand

        y = conv(marked("x", x), marked("weight", weight), groups=groups, **options)
        with in_float32(), estimating():
            squares = torch.einsum("ngc,goc->ngo", peaks, norms).flatten(1)
        y = _disturbed(y, squares)
        if y.requires_grad:
            y.register_hook(measure)
        return y

    return model


@in_float32()
@estimating()
def _peaks(images: Tensor, groups: int) -> Tensor:
    """The square of each channel's largest pixel, as [batch, groups, channels]."""
    peaks: Tensor = images.detach().flatten(2).abs().amax(2).square().unflatten(1, (groups, -1))
    return peaks


@in_float32()
@estimating()
def _squared_norms(images: Tensor) -> Tensor:
    return images.detach().flatten(2).square().sum(2)


@in_float32()
def _disturbed(values: Tensor, squares: Tensor) -> Tensor:
    size = squares.abs().sqrt() * _TRANSFORM_ERROR
    return values + rounding_error(size.view(*size.shape, *[1] * (values.dim() - 2)).expand_as(values))
