"""Nearest-pixel resizing: the pixel that each result takes, and which one a kernel took at a boundary."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.contract import Stream

# A float32 coordinate is off by less than 2^-22 of its size.
_COORDINATE_BITS = 22


def sources(extent: int, size: int) -> Tensor:
    return torch.arange(size) * extent // size


def _other_sources(extent: int, size: int) -> Tensor:
    """The pixel across the boundary, for a coordinate on one or within rounding of one."""
    places, own = torch.arange(size) * extent, sources(extent, size)
    slack = places >> _COORDINATE_BITS
    below, above = (places - slack - 1) // size, (places + slack) // size
    return below.where(below < own, above).clamp(0, extent - 1)


def _edge(images: Tensor, axis: int) -> Tensor:
    """The first image's first line along that axis. On every other axis, it has only one possible source."""
    return images[tuple(slice(None) if each == axis else 0 for each in range(images.dim()))]


def with_telling_edges(values: Tensor, stream: Stream) -> Tensor:
    """Neighbours on an edge get opposite signs, so that a result shows which of two it came from."""
    for axis in range(2, values.dim() if values.numel() else 0):
        edge = _edge(values, axis)
        edge.abs_().clamp_min_(2.0**-10)[1::2].neg_()
    return values


def taken(x: Tensor, y: Tensor) -> Tensor | None:
    """The sources along each axis, joined. None if they are the exact ones."""
    if not x.numel():
        return None
    exact, found = [], []
    for axis in range(2, x.dim()):
        own, other = (each(x.shape[axis], y.shape[axis]) for each in (sources, _other_sources))
        exact.append(own)
        found.append(other.where(_edge(y, axis) == _edge(x, axis)[other], own))
    return None if all(map(torch.equal, exact, found)) else torch.cat(found)


def pixels_of(x: Tensor, size: Sequence[int], chosen: Tensor | None = None) -> Tensor:
    """Each result's source, in a flat image."""
    indices = map(sources, x.shape[2:], size) if chosen is None else chosen.split(list(size))
    pixels = torch.arange(x.shape[2:].numel()).view(x.shape[2:])
    for axis, index in enumerate(indices):
        pixels = pixels.index_select(axis, index)
    return pixels


def resized(x: Tensor, size: Sequence[int], chosen: Tensor | None) -> Tensor:
    # In one step, since a kernel adds up the gradients of all of a pixel's copies in one sum.
    return x.flatten(2).index_select(2, pixels_of(x, size, chosen).flatten()).view(*x.shape[:2], *size)
