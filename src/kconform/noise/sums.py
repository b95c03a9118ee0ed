"""The errors of adding up terms: in sums, matrix products, convolutions, scans and scatters.

Where terms cancel, the error follows their size and not the result's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kconform.noise import like_terms, reduced
from kconform.noise.draws import POOL, Noise

# A sum of K terms, added one by one, is off by about this many unit roundoffs times the root of K.
_SUM_GROWTH = 0.5
# From this many terms on, roundings that all go one way can outgrow that: often, and now and then.
_ABSORBING_LENGTH, _LEAST_ABSORBING_LENGTH = 64, 16
# Over a binade, half a last place is on average this share of a unit roundoff.
_MEAN_PLACE = 0.72
# This many terms may be added to one address in the result's own dtype.
_FEW_ATOMICS = 12
# Past this many multiplications, the size of a product's terms is estimated from norms.
_EXACT_TERMS_WORK = 1 << 27
# Up to this many, they are listed one by one where they may repeat.
_LISTED_TERMS = 1 << 23


def _summing_unit(noise: Noise, terms: int) -> float:
    return math.hypot(noise.precision.unit, _SUM_GROWTH * math.sqrt(terms) * noise.accumulator_unit)


def _sum_spread(noise: Noise, result: Tensor, source: Tensor, axes: Any, averaged: bool = False) -> Tensor:
    source, axes = source.to(result.dtype), axes or tuple(range(source.dim()))
    terms = source.numel() // result.numel()
    share = 1 / max(terms, 1) if averaged else 1.0
    norms = source.square().sum(axes, keepdim=True).sqrt_()
    spread = (norms.view(result.shape) * share).hypot_(result).mul_(_summing_unit(noise, terms))
    if terms >= (_LEAST_ABSORBING_LENGTH if noise.thorough else _ABSORBING_LENGTH):
        totals = source.sum(axes, keepdim=True)
        lost = like_terms.absorbed(noise, source, totals).sum(axes, keepdim=True)
        if like_terms.can_show(noise, terms):
            peaks, walk = like_terms.running_sums(source, axes, totals)
            lost.hypot_(like_terms.lost_on_the_way(noise, source, axes, totals, norms, peaks))
            rounded = walk.view(result.shape).mul_(share * _MEAN_PLACE * noise.accumulator_unit)
            torch.maximum(spread, rounded, out=spread)
        spread.hypot_(lost.view(result.shape).mul_(share))
    return spread


def reduction(noise: Noise, result: Tensor, args: Sequence[Any], averaged: bool = False) -> None:
    source, axes = args[0], args[1] if len(args) > 1 else None
    if not noise.in_order:
        noise.add(result, _sum_spread(noise, result, source, axes, averaged))
    elif (terms := source.numel() // result.numel()) >= _LEAST_ABSORBING_LENGTH:
        like_terms.sum_in_order(result, source, axes or range(source.dim()), terms if averaged else 1)


def product(noise: Noise, result: Tensor, args: Sequence[Any]) -> None:
    left, right = args[-2:]
    terms = left.shape[-1]
    unit = math.hypot(_summing_unit(noise, terms), reduced.tf32(noise, result))
    if "fp8_sums" in noise.reduced:
        reduced.fp8_sums(noise, result, left, right)
    if (
        like_terms.can_show(noise, terms)
        and _LEAST_ABSORBING_LENGTH <= terms <= _LISTED_TERMS / result.numel()
    ):
        like_terms.add_to_product(noise, result, left, right if right.dim() > 1 else right[:, None])
    if result.numel() * terms <= _EXACT_TERMS_WORK or right.dim() < 2:
        noise.add(result, (left.square() @ right.square()).addcmul_(result, result).sqrt_(), unit)
        return
    rows, columns = _squared_norms(left, -1) / terms, _squared_norms(right, -2)
    step = max(1, POOL * result.shape[-2] // result.numel())
    for part, part_rows in zip(result.split(step, -2), rows.split(step, -2), strict=True):
        noise.add(part, (part_rows * columns).addcmul_(part, part).sqrt_(), unit)


def _squared_norms(matrix: Tensor, axis: int) -> Tensor:
    if matrix.stride(axis) == 1:
        norms: Tensor = torch.linalg.vector_norm(matrix, dim=axis, keepdim=True)
        return norms.square_()
    # Across rows, torch's norm is slow, and squaring all at once would double the memory.
    step = max(1, POOL * matrix.shape[axis] // matrix.numel())
    return torch.stack([part.square().sum(axis, keepdim=True) for part in matrix.split(step, axis)]).sum(0)


def product_bias(
    noise: Noise,
    result: Tensor,
    op: Any,
    bias: Tensor,
    left: Tensor,
    right: Tensor,
    beta: float = 1,
    **_: Any,
) -> None:
    """A bias is one more term, and the running sum may start from it."""
    reduced.spare_bias(noise, result, bias * beta)
    noise.add(result, (bias * beta).abs_().expand_as(result).clone(), _summing_unit(noise, left.shape[-1]))


def _add_terms(noise: Noise, result: Tensor, squares: Tensor, terms: int, products: bool = False) -> None:
    unit = math.hypot(_summing_unit(noise, terms), reduced.tf32(noise, result) if products else 0)
    noise.add(result, squares.addcmul_(result, result).sqrt_(), unit)


def _convolved_terms(weight: Tensor, transposed: bool, groups: int) -> int:
    return (weight.shape[0] // groups if transposed else weight.shape[1]) * math.prod(weight.shape[2:])


def convolution(
    noise: Noise, result: Tensor, op: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any
) -> None:
    *_, transposed, _, groups = geometry
    squares = op(x.square(), weight.square(), None if bias is None else bias.square(), *geometry)
    if bias is not None:
        reduced.spare_bias(noise, result, bias.view(-1, *[1] * (result.dim() - 2)))
    _add_terms(noise, result, squares, _convolved_terms(weight, transposed, groups), products=True)


def convolution_backward(
    noise: Noise, results: Sequence[Any], op: Any, upstream: Tensor, x: Tensor, weight: Tensor, *rest: Any
) -> None:
    *_, transposed, _, groups, wanted = rest
    squares = op(upstream.square(), x.square(), weight.square(), *rest)
    if wanted[0]:
        _add_terms(
            noise, results[0], squares[0], _convolved_terms(weight, not transposed, groups), products=True
        )
    if wanted[1]:
        positions = (x if transposed else upstream).shape[2:].numel()
        _add_terms(noise, results[1], squares[1], len(x) * positions, products=True)
    if wanted[2]:
        noise.add(results[2], _sum_spread(noise, results[2], upstream, (0, *range(2, upstream.dim()))))


def cumsum(noise: Noise, result: Tensor, op: Any, x: Tensor, dim: int, **_: Any) -> None:
    """Every partial sum is rounded, and hands its error on to all the later ones."""
    x = x.to(result.dtype)
    spread = x.square().cumsum(dim).sqrt_().mul_(noise.precision.unit)
    spread.hypot_(result.square().cumsum(dim).sqrt_().mul_(noise.accumulator_unit))
    # Doubled, since a kernel that adds one by one is off by all of this, and not by a random share of it.
    noise.add(result, spread.hypot_(like_terms.absorbed(noise, x, result).cumsum(dim).mul_(2)))


def scatter_add(
    noise: Noise, result: Tensor, op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor
) -> None:
    """Each element is a sum of its own number of terms, in any order."""
    terms = source[tuple(map(slice, index.shape))]
    counts = (x != 0).to(x.dtype).scatter_add_(dim, index, (terms != 0).to(x.dtype))
    # A term that arrives alone is only moved.
    if not (summed := counts > 1).any():
        return
    most = int(counts.max())
    if noise.in_order and most >= _LEAST_ABSORBING_LENGTH:
        like_terms.scatter_in_order(result, x, dim, index, terms)
        return
    stored = (
        (counts / 4).clamp_min_(1).masked_fill_(counts > _FEW_ATOMICS + 1, 1).mul_(noise.precision.unit**2)
    )
    units = counts.mul_((_SUM_GROWTH * noise.accumulator_unit) ** 2).add_(stored).sqrt_()
    size = x.square().scatter_add_(dim, index, terms.square()).addcmul_(result, result).sqrt_()

    def lost_at(totals: Tensor) -> Tensor:
        lost = like_terms.absorbed(noise, terms, totals.gather(dim, index))
        return torch.zeros_like(x).scatter_add_(dim, index, lost)

    spread, lost = size * units, lost_at(result)
    if most >= _LEAST_ABSORBING_LENGTH and like_terms.can_show(noise, most):
        peaks, walk = like_terms.scattered_running_sums(x, dim, index, terms)
        lost.hypot_(lost_at(peaks).mul_(like_terms.is_far_out(peaks, size, result)))
        torch.maximum(spread, walk.mul_(_MEAN_PLACE * noise.accumulator_unit), out=spread)
    noise.add(result, spread.hypot_(lost).mul_(summed))


def index_add(
    noise: Noise,
    result: Tensor,
    op: Any,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    alpha: float = 1,
) -> None:
    result, x, source = (torch.atleast_1d(each).movedim(dim, -1) for each in (result, x, source))
    scatter_add(noise, result, op, x, -1, index.long().expand_as(source), source * alpha)


def index_put(
    noise: Noise, result: Tensor, op: Any, x: Tensor, indices: Any, values: Tensor, accumulate: bool = False
) -> None:
    """It accumulates in the backward of `x[ids]`."""
    if accumulate:
        places = torch.ops.aten.index(torch.arange(x.numel()).view(x.shape), indices)
        total = result.flatten().clone()
        scatter_add(noise, total, op, x.flatten(), 0, places.flatten(), values.expand_as(places).flatten())
        result.copy_(total.view(result.shape))


def embedding_backward(
    noise: Noise, result: Tensor, op: Any, upstream: Tensor, ids: Tensor, rows: int, padding: int, *_: Any
) -> None:
    terms = upstream.where((ids != padding)[..., None], 0).reshape(-1, result.shape[1])
    index_add(noise, result, op, torch.zeros_like(result), 0, ids.flatten(), terms)


def norm(noise: Noise, result: Tensor, op: Any, x: Tensor, order: float = 2, *_: Any, **__: Any) -> None:
    """The terms are all positive, so the error is relative: that of their sum, and that of the root."""
    if 0 < abs(order) < math.inf:
        units = _SUM_GROWTH * math.sqrt(x.numel() / result.numel()) + 3
        noise.add(result, result.clone(), units * noise.accumulator_unit)


def triangular_solve(
    noise: Noise, result: Tensor, op: Any, matrix: Tensor, given: Tensor, *, upper: bool, **options: bool
) -> None:
    """Each row of a substitution is a sum. Its error is carried into the later rows as the answer is."""
    diagonal = int(options.get("unitriangular", False))
    used = (matrix.triu(diagonal) if upper else matrix.tril(-diagonal)).square_()
    squares = used @ result.square() if options.get("left", True) else result.square() @ used
    residual = torch.zeros_like(result)
    noise.add(residual, squares.add_(given.square()).sqrt_(), _summing_unit(noise, matrix.shape[-1]))
    result.add_(op(matrix, residual, upper=upper, **options))


def overlapping(noise: Noise, result: Tensor, op: Any, terms: Tensor, *geometry: Any, **options: Any) -> None:
    """For a backward that adds up the gradients of all the copies of an element."""
    squares = op(terms.square(), *geometry, **options)
    _add_terms(noise, result, squares, math.ceil(terms.numel() / result.numel()))


def interpolation(noise: Noise, result: Tensor, op: Any, x: Tensor, *geometry: Any, **options: Any) -> None:
    """A weighted sum of nearby pixels, forward or backward."""

    def size(squares: Tensor) -> Tensor:
        weighted: Tensor = op(squares, *geometry, **options)
        return weighted.abs_()

    ratio = x.numel() / result.numel()
    _add_terms(noise, result, size(x.square()), math.ceil(4 ** (x.dim() - 2) * max(ratio, 1)))
    # The weights come from float32 coordinates, so one near zero is off by as much as one near 1.
    longest = max(*x.shape[2:], *result.shape[2:])
    noise.add(result, _nearby(size(_nearby(x.square()))).sqrt_(), longest * noise.accumulator_unit)


def _nearby(values: Tensor) -> Tensor:
    """The largest of each pixel and its neighbours."""
    largest: Tensor = getattr(torch, f"max_pool{values.dim() - 2}d")(values, 3, 1, 1)
    return largest
