"""Correct sorts and top-ks. Nothing rounds, so they differ in how they break ties and store their results."""

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.types import Pair
from .kernels import FLOATS, INTEGERS, first, radix_keys, sort

catalogue = Catalogue()
_NUMBERS = (*FLOATS, *INTEGERS)
_BLOCK = 1024


@catalogue.correct("sort", "by radix, with -0 read as 0 and int32 indices", dtypes=(*_NUMBERS, "bool"))
def _by_radix(x: Tensor, dim: int, descending: bool, stable: bool) -> Pair:
    x = x.where(x != 0, torch.zeros_like(x))
    values, indices = sort(x, dim, False, stable, lambda x: ~radix_keys(x) if descending else radix_keys(x))
    return values, indices.int()


@catalogue.correct("sort", "later keys first and -0 below 0, unless stable", dtypes=(*_NUMBERS, "bool"))
def _unstable(x: Tensor, dim: int, descending: bool, stable: bool) -> Pair:
    if stable or not x.dim():
        return sort(x, dim, descending, stable)
    values, indices = sort(x.flip(dim), dim, descending, stable, radix_keys)
    return values, x.shape[dim] - 1 - indices


@catalogue.correct("topk", "the start of an unstable sort", dtypes=_NUMBERS)
def _from_a_sort(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    return first(_unstable(x, dim, largest, False), k, dim)


@catalogue.correct("topk", "the best of each block, merged from the last block on", dtypes=_NUMBERS)
def _in_blocks(x: Tensor, k: int, dim: int, largest: bool) -> Pair:
    if not x.dim():
        return sort(x, dim, largest, True)
    blocks = list(enumerate(x.split(_BLOCK, dim)))[::-1]
    best = [part.topk(min(k, part.shape[dim]), dim, largest).indices + at * _BLOCK for at, part in blocks]
    candidates = torch.cat(best, dim)
    values, places = x.gather(dim, candidates).topk(k, dim, largest)
    return values, candidates.gather(dim, places).int()
