"""The parts that kernels across ranks are built from. Each group here is the default one."""

from collections.abc import Iterable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

Transfer = tuple[Tensor | None, int]
"""A tensor, if any, and the peer, which wraps round."""


def transfer(sends: Iterable[Transfer], receives: Iterable[Transfer]) -> None:
    """Messages between two ranks pair in the order in which each lists them."""
    size = dist.get_world_size()
    outgoing = [(tensor.contiguous(), peer) for tensor, peer in sends if tensor is not None]
    requests = [dist.irecv(tensor, peer % size) for tensor, peer in receives if tensor is not None]
    requests += [dist.isend(tensor, peer % size) for tensor, peer in outgoing]
    for request in filter(None, requests):
        request.wait()


def traded(parts: Sequence[Tensor], rows: Sequence[int]) -> list[Tensor]:
    """Sends each rank its part, and gives what each sent here, which has that many rows."""
    rank = dist.get_rank()
    peers = [peer for peer in range(len(parts)) if peer != rank]
    arrived = [parts[rank].new_empty(count, *parts[rank].shape[1:]) for count in rows]
    arrived[rank] = parts[rank].clone()
    transfer([(parts[peer], peer) for peer in peers], [(arrived[peer], peer) for peer in peers])
    return arrived


def gathered(x: Tensor) -> list[Tensor]:
    size = dist.get_world_size()
    return traded([x] * size, [len(x)] * size)


def scattered(x: Tensor) -> list[Tensor]:
    """This rank's slice of each rank's x."""
    size = dist.get_world_size()
    return traded(x.tensor_split(size), [len(x) // size] * size)


def combined(parts: Sequence[Tensor], reduce: str) -> Tensor:
    stacked = torch.stack(list(parts)).float()
    result = stacked.amax(0) if reduce == "max" else stacked.sum(0)
    return (result / len(parts) if reduce == "avg" else result).to(parts[0].dtype)


def exchange(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    shapes: Sequence[Sequence[int]] | None = None,
    crosswise: bool = False,
) -> tuple[Tensor | None, Tensor | None]:
    """A pipeline exchange. Without `shapes`, those of both arrivals, it asks for them first."""
    rank = dist.get_rank()
    shapes = shapes or told_shapes(to_next, to_prev, recv_prev, recv_next, crosswise)
    from_prev = torch.empty(shapes[0], dtype=dtype) if recv_prev else None
    from_next = torch.empty(shapes[1], dtype=dtype) if recv_next else None
    sends = [(to_next, rank + 1), (to_prev, rank - 1)]
    transfer(sends[::-1] if crosswise else sends, [(from_prev, rank - 1), (from_next, rank + 1)])
    return from_prev, from_next


def told_shapes(
    to_next: Tensor | None, to_prev: Tensor | None, recv_prev: bool, recv_next: bool, crosswise: bool = False
) -> list[list[int]]:
    told = [None if each is None else torch.tensor(each.shape) for each in (to_next, to_prev)]
    heard = exchange(told[0], told[1], recv_prev, recv_next, torch.int64, [(3,), (3,)], crosswise)
    return [[0, 0, 0] if each is None else each.tolist() for each in heard]
