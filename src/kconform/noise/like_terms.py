"""What a running sum loses when its terms are alike, and so all round the same way."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.noise.draws import Noise
from kconform.noise.precision import FLOAT32, FLUSHED

# A running sum of random terms seldom gets further from its end than this many times their norm.
_RANDOM_WALK = 3


def nearly_constant(x: Tensor, axis: int, within: float = 2.0**-6) -> Tensor:
    """Whether each line along `axis` scatters by less than that share of its mean. Such terms round alike."""
    return x.std(axis, correction=0) < within * x.mean(axis).abs()


def can_show(noise: Noise, terms: int) -> bool:
    """Whether this run looks for like terms, in a sum so long that their loss can show."""
    return noise.thorough and terms * noise.accumulator_unit > noise.precision.unit


def absorbed(noise: Noise, terms: Tensor, totals: Tensor) -> Tensor:
    """What each term loses when it is rounded to its running sum's last place. Like terms lose alike."""
    place = totals.abs().clamp_min_(FLUSHED).log2_().floor_().exp2_().mul_(2 * noise.accumulator_unit)
    if not noise.earlier_binades:
        return (terms / place).round_().mul_(place).sub_(terms)
    # A term may happen to fit this place and not the smaller ones that the sum passes through.
    scaled, size = terms * (1 << noise.earlier_binades), terms.abs()
    lost = (scaled / place).round_().mul_(place).sub_(scaled).clamp_(-size, size)
    return lost.where(2 * size >= place, -terms)


def _lines(source: Tensor, axes: Sequence[int]) -> Tensor:
    moved = source.movedim(sorted(axis % source.dim() for axis in axes), tuple(range(-len(axes), 0)))
    return moved.flatten(-len(axes))


def sum_in_order(result: Tensor, source: Tensor, axes: Sequence[int], divisor: int) -> None:
    # Scattered, since torch's own sums are pairwise, and its running sums are kept in float64.
    lines = _lines(source.detach().float(), axes).reshape(result.numel(), -1)
    start, index = lines.new_zeros(len(lines), 1), torch.zeros((), dtype=torch.long).expand_as(lines)
    totals = (start.scatter_add(1, index, each) for each in (lines, lines.flip(1)))
    _take_further(result, *(each.view(result.shape) / divisor for each in totals))


def scatter_in_order(result: Tensor, x: Tensor, dim: int, index: Tensor, terms: Tensor) -> None:
    x, terms = x.float(), terms.float()
    _take_further(
        result, x.scatter_add(dim, index, terms), x.scatter_add(dim, index.flip(dim), terms.flip(dim))
    )


def _take_further(result: Tensor, forward: Tensor, backward: Tensor) -> None:
    """Of two float32 sums, first term first and last term first."""
    further = forward.where((forward - result).abs() >= (backward - result).abs(), backward)
    # A correct kernel first scales the terms that float32's range cannot hold.
    is_held = further.isfinite() & (further.abs() > FLUSHED / FLOAT32.unit)
    result.copy_(further.where(is_held, result))


def running_sums(source: Tensor, axes: Sequence[int], totals: Tensor) -> tuple[Tensor, Tensor]:
    """The largest of each sum's partial sums, and their norm. Runs of like terms take them far out."""
    partial = _lines(source, axes).cumsum(-1).abs_()
    return partial.amax(-1).view(totals.shape), partial.norm(dim=-1).view(totals.shape)


def scattered_running_sums(x: Tensor, dim: int, index: Tensor, terms: Tensor) -> tuple[Tensor, Tensor]:
    """As `running_sums`, for the terms that meet at each element of `x`, first to last or last to first."""
    places, order = index.sort(dim=dim, stable=True)
    terms, zeros = terms.gather(dim, order).double().nan_to_num_(0, 0, 0), torch.zeros_like(x).double()
    totals = zeros.scatter_add(dim, places, terms)
    to_come = totals.cumsum(dim).gather(dim, places) - terms.cumsum(dim)
    partial = torch.maximum(to_come.abs(), (totals.gather(dim, places) - to_come).abs_())
    peaks = zeros.scatter_reduce(dim, places, partial, "amax")
    return peaks.to(x.dtype), zeros.scatter_add(dim, places, partial.square_()).sqrt_().to(x.dtype)


def is_far_out(peaks: Tensor, norms: Tensor, totals: Tensor) -> Tensor:
    return peaks > _RANDOM_WALK * norms + totals.abs()


def lost_on_the_way(
    noise: Noise, source: Tensor, axes: Sequence[int], totals: Tensor, norms: Tensor, peaks: Tensor
) -> Tensor:
    """Where the running sum gets far out, even if it comes back in the end."""
    if not (far_out := is_far_out(peaks, norms, totals)).any():
        return torch.zeros_like(totals)
    return absorbed(noise, source, peaks).sum(tuple(axes), keepdim=True).mul_(far_out)


def add_to_product(noise: Noise, result: Tensor, left: Tensor, right: Tensor) -> None:
    """Terms repeat only where a factor is nearly constant along the sum."""
    if not (nearly_constant(left, -1).any() or nearly_constant(right, -2).any()):
        return
    terms = left[..., None] * right[..., None, :, :]
    totals = terms.sum(-2, keepdim=True).hypot_(terms.norm(dim=-2, keepdim=True))
    # Tripled: nearly equal terms lose alike only at the coarsest places, which few of the runs look at.
    noise.add(result, absorbed(noise, terms, totals).sum(-2).view(result.shape), 3.0)
