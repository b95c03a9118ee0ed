"""Linear and cubic resizing along one axis, as a weighted sum of the pixels round each source coordinate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from kconform.contract import in_float32, rounding_error

_RADII = {"bilinear": 1, "bicubic": 2}


@dataclass(frozen=True)
class Resampling:
    extent: int
    size: int
    mode: str
    align_corners: bool
    antialias: bool

    @property
    def step(self) -> Fraction:
        """From one result's coordinate to the next."""
        if not self.align_corners:
            return Fraction(self.extent, self.size)
        return Fraction(self.extent - 1, self.size - 1) if self.size > 1 else Fraction(0)

    @property
    def stretch(self) -> Fraction:
        """Antialiasing widens the filter where the image shrinks."""
        return max(self.step, Fraction(1)) if self.antialias else Fraction(1)

    @property
    def reach(self) -> int:
        return math.ceil(_RADII[self.mode] * self.stretch)

    def along(self, x: Tensor, axis: int) -> Tensor:
        pixels, weights = self._taps(x.dtype)
        windows = x.movedim(axis, 0).index_select(0, pixels.flatten()).unflatten(0, pixels.shape)
        y: Tensor = weights[:, None] @ windows.flatten(2)
        return y.view(self.size, *windows.shape[2:]).movedim(0, axis)

    def _taps(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Each result's pixels and their weights."""
        # Coordinates are whole numbers of these parts of a pixel, and so exact.
        parts, half_step = 2 * self.step.denominator, self.step.numerator
        places = torch.arange(self.size)[:, None] * 2 * half_step
        # With antialias, torch takes only the step from align_corners, and still samples at centres.
        if self.antialias or not self.align_corners:
            places += half_step - parts // 2
        pixels = (places + parts // 2) // parts + torch.arange(-self.reach, self.reach + 1)

        with in_float32():
            # A kernel has float32 coordinates, and may store their fractions in the case's dtype.
            fraction = (places % parts).to(dtype) / parts
            moved = rounding_error(2 * (places.to(dtype) / parts + 1))
        stored = 0 if self.antialias else rounding_error(fraction)
        with in_float32():
            distances = ((pixels * parts - places).to(dtype) / parts + moved + stored).abs()
            weights = self._filter(distances / float(self.stretch))
            if self.antialias:
                # Pixels outside the image are left out. Otherwise its border is repeated.
                weights = weights.where((pixels >= 0) & (pixels < self.extent), 0)
                weights = weights / weights.sum(1, keepdim=True)
        return pixels.clamp(0, self.extent - 1), weights + rounding_error(weights)

    def _filter(self, distance: Tensor) -> Tensor:
        if self.mode == "bilinear":
            return (1 - distance).clamp_min(0)
        # Keys's cubic, with Pillow's slope under antialias and OpenCV's without.
        slope = -0.5 if self.antialias else -0.75
        near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
        far = (((distance - 5) * distance + 8) * distance - 4) * slope
        return near.where(distance < 1, far).where(distance <= 2, 0)
