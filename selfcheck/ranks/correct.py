"""Correct kernels across ranks, with other algorithms and other roundings than gloo's."""

from collections.abc import Sequence
from functools import reduce as fold

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from kconform.selfcheck import Catalogue

from .transport import combined, exchange, gathered, scattered, traded, transfer

catalogue = Catalogue()


def _round_the_ring(parts: list[Tensor], reduce: str, first: int) -> Tensor:
    """Divided before they travel, and rounded at every hop."""
    hops = [part / len(parts) if reduce == "avg" else part for part in parts[first:] + parts[:first]]
    return fold(torch.maximum if reduce == "max" else torch.add, hops)


@catalogue.correct("all_reduce", "one shot, in float32", plain=True)
def one_shot(x: Tensor, reduce: str) -> Tensor:
    return combined(gathered(x), reduce)


@catalogue.correct("all_reduce", "in place, in another order on each rank")
def in_place(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
    return x.copy_(_round_the_ring(gathered(x), reduce, group.rank()))


@catalogue.correct("reduce_scatter", "slices traded, in float32", plain=True)
def slices_traded(x: Tensor, reduce: str) -> Tensor:
    return combined(scattered(x), reduce)


@catalogue.correct("reduce_scatter", "rounded at every hop, as a view of the whole")
def view_of_the_whole(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
    whole = _round_the_ring(gathered(x), reduce, group.rank() - 1)
    return whole.tensor_split(group.size())[group.rank()]


@catalogue.correct("all_gather", "passed round a ring")
def ring_gather(x: Tensor, group: ProcessGroup) -> Tensor:
    rank, size = group.rank(), group.size()
    parts = x.new_empty(size, *x.shape)
    parts[rank] = x
    for hop in range(size - 1):
        transfer([(parts[rank - hop], rank + 1)], [(parts[rank - hop - 1], rank - 1)])
    return parts.flatten(0, 1) if size > 1 else x


@catalogue.correct("all_to_all", "point to point")
def point_to_point(x: Tensor, send_counts: list[int], recv_counts: list[int]) -> Tensor:
    return torch.cat(traded(x.split(send_counts), recv_counts))


@catalogue.correct("pipeline_exchange", "one direction at a time")
def by_direction(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    shape: Sequence[int] | None = None,
) -> list[Tensor | None]:
    shapes = None if shape is None else [shape, shape]
    _, from_next = exchange(None, to_prev, False, recv_next, dtype, shapes)
    from_prev, _ = exchange(to_next, None, recv_prev, False, dtype, shapes)
    return [from_prev, from_next]


@catalogue.correct("all_gather", "sent straight to every rank")
def direct_gather(x: Tensor) -> Tensor:
    return torch.cat(gathered(x))


@catalogue.correct("all_to_all", "widened to float32 on the way")
def widened_on_the_way(x: Tensor, send_counts: list[int], recv_counts: list[int]) -> Tensor:
    return point_to_point(x.float(), send_counts, recv_counts).to(x.dtype)


@catalogue.correct("pipeline_exchange", "both ways at once, with no fixed shape")
def always_asking(
    to_next: Tensor | None, to_prev: Tensor | None, recv_prev: bool, recv_next: bool, dtype: torch.dtype
) -> tuple[Tensor | None, Tensor | None]:
    return exchange(to_next, to_prev, recv_prev, recv_next, dtype)
