"""The two factors of a sum of products, in float and in integer cases."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from kconform.contract import Built, CaseSettings, Data, Normal, Operand, Stream

DTYPES = ("float16", "bfloat16", "float32", "float64", "int64", "int32", "int8", "uint8")
BIAS_ROOM = 6
"""An integer bias of at most this size keeps the result in its dtype."""
_LARGEST_WEIGHT = 32


def _weights_total(dtype: torch.dtype, terms: int) -> int:
    """The most that the sizes of one sum's integer weights add up to."""
    return min(math.isqrt(torch.iinfo(dtype).max), _LARGEST_WEIGHT * max(terms, 1))


def data(case: CaseSettings, shape: tuple[int, ...], terms: int) -> Operand:
    """Integers are as large as they can be if no sum is to overflow, in any order."""
    if case.dtype.is_floating_point:
        return Data(shape)
    most = (torch.iinfo(case.dtype).max - BIAS_ROOM) // _weights_total(case.dtype, terms)
    return Data(shape, edit=lambda values, stream: values.fmod(most + 1))


def weights(case: CaseSettings, shape: tuple[int, ...], summed: tuple[int, ...]) -> Operand:
    """Summed over those neighbouring axes, they keep the data's size."""
    terms = math.prod(shape[axis] for axis in summed)
    if not case.dtype.is_floating_point:
        thinned = _weights_total(case.dtype, terms) < _LARGEST_WEIGHT * terms
        return Built(shape, partial(_integer_weights, case.dtype, shape, summed), expandable=not thinned)
    if case.profile.sign > 0:
        return Normal(shape, 1 / max(terms, 1), edit=lambda values, stream: values.abs())
    return Normal(shape, max(terms, 1) ** -0.5)


def _integer_weights(
    dtype: torch.dtype, shape: tuple[int, ...], summed: tuple[int, ...], stream: Stream
) -> Tensor:
    terms = math.prod(shape[axis] for axis in summed)
    largest = 2 if dtype.itemsize == 1 else _LARGEST_WEIGHT
    values = stream.integers(2 * largest + 1, shape) - largest
    sums = (values if dtype.is_signed else values.abs()).flatten(summed[0], summed[-1])
    # Each sum keeps as many of its terms as it has room for, and they lie anywhere.
    order = stream.integers(2**32, sums.shape).argsort(dim=summed[0], stable=True)
    taken = sums.gather(summed[0], order)
    taken *= taken.abs().cumsum(summed[0]) <= _weights_total(dtype, terms)
    return sums.scatter(summed[0], order, taken).view(shape)
