"""Convolutions by Winograd's and by Fourier's transform."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform import Unsupported

from .._shared.types import Change
from .kernels import Axes, padded, with_bias

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


@functools.cache
def _matrices(tile: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transforms of the pixels, the taps and the results, by Toom and Cook's construction."""
    points = _POINTS[: tile + 1]

    def powers(count: int) -> Tensor:
        at_infinity = [0] * (count - 1) + [1]
        return torch.tensor(
            [*([p**k for k in range(count)] for p in points), at_infinity], dtype=torch.float64
        )

    # With these scales, the pixels' transform has exact entries.
    scales = torch.tensor([*(math.prod(p - q for q in points if q != p) for p in points), 1])[:, None]
    pixels = (powers(tile + 2).inverse().T * scales * 64).round() / 64
    return pixels.float(), (powers(3) / scales).float(), powers(tile).T.float()


def winograd(
    x: Tensor,
    weight: Tensor,
    stride: Axes,
    padding: Axes,
    dilation: Axes,
    groups: int,
    bias: Tensor | None,
    tile: int,
    store: Change = lambda transformed: transformed,
) -> Tensor:
    """F(tile x tile, 3 x 3)."""
    if weight.shape[2:] != (3, 3) or {*stride, *dilation} != {1}:
        raise Unsupported("only 3 x 3, without stride or dilation")
    of_pixels, of_taps, of_results = _matrices(tile)
    images = padded(x.float(), padding)
    height, width = (extent - 2 for extent in images.shape[2:])
    images = F.pad(images, (0, -width % tile, 0, -height % tile))
    tiles = store(of_pixels @ images.unfold(2, tile + 2, tile).unfold(3, tile + 2, tile) @ of_pixels.T)
    filters = store(of_taps @ weight.float() @ of_taps.T).unflatten(0, (groups, -1))
    products = torch.einsum("ngchwij,gocij->ngohwij", tiles.unflatten(1, (groups, -1)), filters)
    y = (of_results @ products.flatten(1, 2) @ of_results.T).transpose(3, 4).flatten(4).flatten(2, 3)
    return with_bias(y[..., :height, :width], bias).to(x.dtype)


def fourier(
    x: Tensor, weight: Tensor, stride: Axes, padding: Axes, dilation: Axes, groups: int, bias: Tensor | None
) -> Tensor:
    if not len(x) or set(dilation) != {1}:
        raise Unsupported("no dilation, and no empty batch")
    images, axes = padded(x.float(), padding), tuple(range(-len(stride), 0))
    lengths = [1 << (extent - 1).bit_length() for extent in images.shape[2:]]
    spectra = torch.fft.rfftn(images, lengths, axes).unflatten(1, (groups, -1))
    filters = torch.fft.rfftn(weight.float(), lengths, axes).unflatten(0, (groups, -1))
    products = torch.einsum("ngc...,goc...->ngo...", spectra, filters.conj()).flatten(1, 2)
    geometry = zip(images.shape[2:], weight.shape[2:], stride, strict=True)
    kept = (slice(0, extent - taps + 1, step) for extent, taps, step in geometry)
    return with_bias(torch.fft.irfftn(products, lengths, axes)[(..., *kept)], bias).to(x.dtype)
