"""What the blocks of a quantiser's input hold."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Choice, Data, Stream, e2m1_values

from ._block_formats import E4M3, FORMATS, block_counts, block_peaks, per_element, two_to

# The last three do not follow the value distribution.
BLOCKS = Choice(("uneven", "plain", "ties", "edges", "extreme"), "uneven")
# Where a scale's exponent steps, at 1, 6/4 and 448/256; where an e4m3 scale ties; and just a value.
_EDGE_MANTISSAS = (1.0, 1.5, 1.75, 6 * 17 / 64, 1.28125)
_LEAST_NORMAL = 2.0**-126


def global_scale(case: CaseSettings) -> Built | None:
    if case.global_scale is None:
        return None
    magnitude = case.profile.magnitude()
    spread = (
        (magnitude if magnitude < 1 else case.profile.peak()) if case.blocks in ("uneven", "plain") else 1
    )
    return Built((), lambda stream: torch.tensor(case.global_scale * spread), dtype=torch.float32)


def values(case: CaseSettings) -> Data:
    def edit(drawn: Tensor, stream: Stream) -> Tensor:
        x = drawn.double()
        if case.blocks == "uneven":
            x = _uneven(case, x, stream)
        elif case.blocks == "ties":
            x = _ties(case, stream)
        elif case.blocks != "plain":
            x = _edges(case, stream)
        # Devices flush float32 subnormals.
        x = x.where(x.abs() >= _LEAST_NORMAL, x * 0).clamp(
            torch.finfo(case.dtype).min, torch.finfo(case.dtype).max
        )
        if case.nan_rows:
            x[1::3] = math.nan
        return x

    return Data((case.tokens, case.hidden), edit=edit)


def _geometry(case: CaseSettings) -> tuple[tuple[int, int], tuple[int, int], tuple[int, int]]:
    """The shapes of x, of a block and of the scales."""
    shape, block = (case.tokens, case.hidden), FORMATS[case.format].block(case.square)
    return shape, block, block_counts(shape, block)


def _drawn_from(choices: Tensor | tuple[float, ...], shape: tuple[int, int], stream: Stream) -> Tensor:
    return torch.as_tensor(choices, dtype=torch.float64)[stream.integers(len(choices), shape)]


def _with_peaks(case: CaseSettings, x: Tensor, peaks: Tensor, stream: Stream) -> Tensor:
    """One element of each block gets that magnitude: often the first or the last, which loops lose."""
    shape, block, counts = _geometry(case)
    kinds, places = stream.integers(4, counts), []
    for axis, view in enumerate([(-1, 1), (1, -1)]):
        starts = (torch.arange(counts[axis]) * block[axis]).view(view)
        lengths = (shape[axis] - starts).clamp_max(block[axis])
        within = stream.integers(1 << 30, counts) % lengths
        places.append(starts + (within * (kinds != 0)).where(kinds != 1, lengths - 1))
    x[places[0], places[1]] = peaks.copysign(x[places[0], places[1]])
    return x


def _uneven(case: CaseSettings, x: Tensor, stream: Stream) -> Tensor:
    shape, block, counts = _geometry(case)
    factors = two_to(-stream.integers(6, counts))
    # Zero blocks stay off the ends, so that a case of few blocks still tells.
    factors.view(-1)[1:-1] *= ~stream.chance(1 / 12, counts).view(-1)[1:-1]
    x = x * per_element(factors, block, shape)
    return _with_peaks(case, x, block_peaks(x, block) * 1.25, stream)


def _ties(case: CaseSettings, stream: Stream) -> Tensor:
    """Every code, every midpoint, and their neighbours, in blocks whose scale is known."""
    (shape, block, counts), format = _geometry(case), FORMATS[case.format]
    if format.codes == E4M3:
        codes = torch.arange(127, dtype=torch.uint8).view(E4M3).double()
    else:
        codes = e2m1_values(torch.arange(8))
    points, most = torch.cat([codes, (codes[1:] + codes[:-1]) / 2]), format.largest
    if format.scales == torch.uint8 and not case.round_up:
        # Such a scale leaves values up to the next power of two, which saturate.
        most = 2.0 ** math.frexp(format.largest)[1] * (1 - 2.0**-8)
        points = torch.cat([points, format.largest + (most - format.largest) * torch.arange(1, 5) / 4])
    step = max(torch.finfo(case.dtype).eps, 2.0**-17)
    x = (_drawn_from(points, shape, stream) * _drawn_from((1 - step, 1, 1 + step), shape, stream)).clamp_max(
        most
    )
    x = _with_peaks(case, x * _drawn_from((-1, 1), shape, stream), x.new_full(counts, format.largest), stream)
    return x * per_element(two_to(stream.integers(8, counts) - 4), block, shape) * (case.global_scale or 1)


def _edges(case: CaseSettings, stream: Stream) -> Tensor:
    """Peaks on, just under and just over the values at which the scale steps."""
    shape, block, counts = _geometry(case)
    least, most = _exponent_range(case)
    exponents = stream.integers(most - least + 1, counts) + least
    if case.blocks == "extreme":
        near, kinds = stream.integers(12, counts), stream.integers(3, counts)
        exponents = exponents.where(kinds != 0, least + near).where(kinds != 1, most - near // 4)
    eps = torch.finfo(case.dtype).eps
    steps = _drawn_from((0, 0, -eps / 2, -eps, eps, -(2.0**-13), 2.0**-13), counts, stream)
    # Twice the power below, to reach past the dtype's largest value, which then takes its place.
    peaks = (_drawn_from(_EDGE_MANTISSAS, counts, stream) + steps) * two_to(exponents - 1) * 2
    shares = (stream.integers(1 << 24, shape).double() / (1 << 23) - 1) * 0.99
    return _with_peaks(case, shares * per_element(peaks, block, shape), peaks, stream)


def _exponent_range(case: CaseSettings) -> tuple[int, int]:
    if case.blocks == "edges":
        return -8, 12
    if case.dtype == torch.float16:
        return -24, 16
    # Other formats' scales are worked out in float32, and need room on both sides.
    return (-126, 128) if FORMATS[case.format].scales == torch.uint8 else (-100, 100)
