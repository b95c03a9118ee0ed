"""Resizing one axis after the other, in steps that a variant or a fault can replace."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._shared.tensors import widened


class Resizer:
    """Coordinates and weights are float32."""

    def step(self, extent: int, size: int, align_corners: bool) -> float:
        return (extent - 1) / (size - 1 or math.inf) if align_corners else extent / size

    def coordinates(self, size: int, step: float, from_corner: bool) -> Tensor:
        results = torch.arange(size, dtype=torch.float32)
        return results * step if from_corner else (results + 0.5) * step - 0.5

    def nearest(self, extent: int, size: int) -> Tensor:
        return self.coordinates(size, extent / size, True).long()

    def stretch(self, step: float) -> float:
        return max(step, 1.0)

    def slope(self, antialias: bool) -> float:
        return -0.5 if antialias else -0.75

    def at_border(
        self, pixels: Tensor, weights: Tensor, extent: int, antialias: bool
    ) -> tuple[Tensor, Tensor]:
        if antialias:
            weights = weights * ((pixels >= 0) & (pixels < extent))
            weights = weights / weights.sum(1, keepdim=True)
        return pixels.clamp(0, extent - 1), weights

    def blend(self, windows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
        return (windows * weights).sum(-1)

    def last_axis(
        self, x: Tensor, size: int, mode: str, align_corners: bool, antialias: bool, dtype: torch.dtype
    ) -> Tensor:
        extent = x.shape[-1]
        if mode == "nearest":
            return x[..., self.nearest(extent, size).clamp(0, extent - 1)]
        step = self.step(extent, size, align_corners)
        places = self.coordinates(size, step, align_corners and not antialias)[:, None]
        stretch = self.stretch(step) if antialias else 1.0
        reach = math.ceil(stretch * (1 if mode == "bilinear" else 2))
        pixels = places.floor().long() + torch.arange(1 - reach, 1 + reach)
        far = ((pixels - places) / stretch).abs().to(x.dtype)
        weights = (1 - far).relu() if mode == "bilinear" else _cubic(far, self.slope(antialias))
        pixels, weights = self.at_border(pixels, weights, extent, antialias)
        return self.blend(x[..., pixels], weights, dtype)


def _cubic(far: Tensor, slope: float) -> Tensor:
    inner = 1 - (slope + 3) * far**2 + (slope + 2) * far**3
    return inner.where(far < 1, slope * (far - 1) * (far.clamp_max(2) - 2) ** 2)


PLAIN = Resizer()


def interpolate(
    x: Tensor,
    size: Sequence[int],
    mode: str,
    align_corners: bool | None,
    antialias: bool,
    resizer: Resizer = PLAIN,
) -> Tensor:
    y = widened(x)
    for length in reversed(size):
        y = resizer.last_axis(y, length, mode, bool(align_corners), antialias, x.dtype).movedim(-1, 2)
    return y.to(x.dtype).contiguous()
