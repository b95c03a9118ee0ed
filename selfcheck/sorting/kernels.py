"""The correct sort and top-k that faults are planted in. Both can order by other keys than the values."""

import torch
from torch import Tensor

from .._shared.types import Change, Kernel, Pair

INTEGERS = ("int64", "int32", "int8", "uint8")
FLOATS = ("float32", "float16", "bfloat16", "float64")
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits(x: Tensor) -> Tensor:
    return x.view(_BITS[x.element_size()])


def radix_keys(x: Tensor) -> Tensor:
    """Integers in the order of the values, but for -0, which comes before 0."""
    if not x.is_floating_point():
        return x.long()
    raw = bits(x)
    return raw.where(raw >= 0, raw ^ torch.iinfo(raw.dtype).max).long()


def worst(dtype: torch.dtype, descending: bool) -> float:
    """What a kernel fills a line up with."""
    if dtype.is_floating_point:
        return -torch.inf if descending else torch.inf
    return torch.iinfo(dtype).min if descending else torch.iinfo(dtype).max


def first(results: Pair, k: int, dim: int) -> Pair:
    values, indices = (each.narrow(dim, 0, k) if each.dim() else each for each in results)
    return values, indices


def sort(x: Tensor, dim: int, descending: bool, stable: bool, key: Change = Tensor.contiguous) -> Pair:
    indices = key(x).argsort(dim=dim, descending=descending, stable=True)
    return x.gather(dim, indices), indices


def topk(x: Tensor, k: int, dim: int, largest: bool, key: Change = Tensor.contiguous) -> Pair:
    return first(sort(x, dim, largest, True, key), k, dim)


CORRECT: dict[str, Kernel] = {"sort": sort, "topk": topk}
OPERANDS = {"sort": "x", "topk": "x"}
FORWARD_ONLY = ("sort", "topk")
