"""Correct lookups and scattered sums, on flat addresses. `add` is how the terms of one address are added."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._shared.fused import Backward, fused
from .._shared.tensors import widened
from .._shared.types import Kernel

Adder = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From a flat tensor, addresses in it and a term for each, to the sums."""


def in_float32(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return widened(start).index_add(0, places, widened(terms)).to(start.dtype)


def turns(places: Tensor) -> Tensor:
    """For each term, how many earlier ones have its address."""
    ordered, order = places.sort(stable=True)
    earlier = torch.arange(len(places)) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter_(0, order, earlier)


def in_own_dtype(start: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    """Atomic additions, each of which rounds."""
    total, turn = start.clone(), turns(places)
    for part in turn.argsort().split(turn.bincount().tolist()) if len(places) else ():
        total[places[part]] += terms[part]
    return total


def _addresses(x: Tensor) -> Tensor:
    return torch.arange(x.numel()).view(x.shape)


def _read(x: Tensor, places: Tensor, add: Adder, counted: Tensor | None = None) -> Tensor:
    def backward(dy: Tensor) -> list[Tensor]:
        terms = dy if counted is None else dy * counted
        return [add(x.new_zeros(x.numel()), places.flatten(), terms.flatten()).view(x.shape)]

    return fused(lambda x: (x.take(places), backward), x)


def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None, add: Adder = in_float32) -> Tensor:
    vocab, hidden = weight.shape
    counted = None if padding_idx is None else (ids != padding_idx % vocab)[..., None]
    return _read(weight, ids[..., None] * hidden + torch.arange(hidden), add, counted)


def gather(x: Tensor, dim: int, index: Tensor, add: Adder = in_float32) -> Tensor:
    return _read(x, _addresses(x).gather(dim, index), add)


def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, add: Adder = in_float32) -> Tensor:
    places = _addresses(x).index_select(dim, index)

    def run(x: Tensor, source: Tensor) -> tuple[Tensor, Backward]:
        y = add(x.flatten(), places.flatten(), source.flatten()).view(x.shape)
        return y, lambda dy: [dy.clone(), dy.take(places).view(source.shape)]

    return fused(run, x, source)


CORRECT: dict[str, Kernel] = {"embedding": embedding, "gather": gather, "index_add": index_add}
OPERANDS = {"embedding": "weight ids", "gather": "x index", "index_add": "x source index"}
FORWARD_ONLY: tuple[str, ...] = ()
