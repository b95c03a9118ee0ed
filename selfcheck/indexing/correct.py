"""Correct scattered sums, in the orders and widths that libraries use."""

from functools import partial

import torch
from torch import Tensor

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.tensors import EVERY_DTYPE, widened
from .kernels import CORRECT, in_float32, in_own_dtype, turns

catalogue = Catalogue()
_PART = 10
# With many more, 16-bit atomic additions are wrong, and one of the faults.
_FEW_TERMS = 12


def _backwards(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return in_float32(start, places.flip(0), terms.flip(0))


def _by_segments(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    """The terms of an address are added in parts, and their sum is rounded before it meets the start."""
    parts, part_of = (turns(places) // _PART * len(start) + places).unique(return_inverse=True)
    partial_sums = widened(terms).new_zeros(len(parts)).index_add(0, part_of, widened(terms))
    return start + in_float32(torch.zeros_like(start), parts % max(len(start), 1), partial_sums)


def _few_atomics(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    if (turns(places) >= _FEW_TERMS).any():
        raise Unsupported(f"over {_FEW_TERMS} terms for one address")
    return in_own_dtype(start, places, terms)


for op, kernel in CORRECT.items():
    catalogue.correct(op, "float32 atomics, last term first", dtypes=EVERY_DTYPE)(
        partial(kernel, add=_backwards)
    )
    catalogue.correct(op, "sorted segments", dtypes=EVERY_DTYPE)(partial(kernel, add=_by_segments))
    catalogue.correct(op, "a few atomics in 16 bits", dtypes=EVERY_DTYPE[1:3])(
        partial(kernel, add=_few_atomics)
    )
