"""torch.distributed, on whichever library the group uses. All of them take dense tensors only."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

from kconform import Session, Unsupported, called

# Newer versions of torch deprecate the longer names.
_ALL_GATHER = "all_gather_single" if hasattr(dist, "all_gather_single") else "all_gather_into_tensor"
_REDUCE_SCATTER = (
    "reduce_scatter_single" if hasattr(dist, "reduce_scatter_single") else "reduce_scatter_tensor"
)
# gloo has no average in some of the versions that are in use.
_AVERAGING = ("nccl", "hccl", "cncl")
_state = SimpleNamespace(device="cpu")


def remember_device(session: Session) -> None:
    """A rank that only receives has no tensor to take the device from."""
    _state.device = session.device


def _reduction(reduce: str, group: dist.ProcessGroup) -> tuple[dist.ReduceOp.RedOpType, bool]:
    """The library's reduction, and whether its result is still to be divided."""
    if reduce == "avg" and dist.get_backend(group) not in _AVERAGING:
        called("torch.div", composed=True)
        return dist.ReduceOp.SUM, True
    return getattr(dist.ReduceOp, reduce.upper()), False


@contextmanager
def _declining_a_refused_average() -> Iterator[None]:
    """torch_npu before release 7.0 and torch_mlu 1.22 have none, and say so in these words."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "Cannot use ReduceOp.AVG with" not in str(error):
            raise
        raise Unsupported("this release of the library has no average") from error


def all_reduce(x: Tensor, reduce: str, group: dist.ProcessGroup) -> Tensor:
    called("torch.distributed.all_reduce")
    reduction, divide = _reduction(reduce, group)
    y = x.contiguous()
    with _declining_a_refused_average():
        dist.all_reduce(y, reduction, group)
    return y.div_(group.size()) if divide else y


def reduce_scatter(x: Tensor, reduce: str, group: dist.ProcessGroup) -> Tensor:
    called(f"torch.distributed.{_REDUCE_SCATTER}")
    reduction, divide = _reduction(reduce, group)
    y = x.new_empty(len(x) // group.size(), *x.shape[1:])
    with _declining_a_refused_average():
        getattr(dist, _REDUCE_SCATTER)(y, x.contiguous(), reduction, group)
    return y.div_(group.size()) if divide else y


def all_gather(x: Tensor, group: dist.ProcessGroup) -> Tensor:
    called(f"torch.distributed.{_ALL_GATHER}")
    y = x.new_empty(len(x) * group.size(), *x.shape[1:])
    getattr(dist, _ALL_GATHER)(y, x.contiguous(), group)
    return y


def all_to_all(x: Tensor, send_counts: list[int], recv_counts: list[int], group: dist.ProcessGroup) -> Tensor:
    y = x.new_empty(sum(recv_counts), *x.shape[1:])
    dist.all_to_all_single(y, x.contiguous(), recv_counts, send_counts, group)
    return y


def pipeline_exchange(
    to_next: Tensor | None,
    to_prev: Tensor | None,
    recv_prev: bool,
    recv_next: bool,
    dtype: torch.dtype,
    group: dist.ProcessGroup,
    shape: Sequence[int] | None = None,
) -> tuple[Tensor | None, Tensor | None]:
    device = _state.device
    sent, wanted = (to_next, to_prev), (recv_prev, recv_next)
    shapes = [shape if each else None for each in wanted]
    if shape is None:
        told = [None if each is None else torch.tensor(each.shape, device=device) for each in sent]
        heard = [torch.empty(3, dtype=torch.int64, device=device) if each else None for each in wanted]
        _exchange(told, heard, group)
        shapes = [None if each is None else each.tolist() for each in heard]
    received = [None if each is None else torch.empty(each, dtype=dtype, device=device) for each in shapes]
    _exchange(sent, received, group)
    return received[0], received[1]


def _exchange(sent: Sequence[Tensor | None], into: Sequence[Tensor | None], group: dist.ProcessGroup) -> None:
    """Forward, then backward, on both sides: in a ring of two, messages pair by their order alone."""
    rank, size = group.rank(), group.size()
    transfers = []
    for way, outgoing, incoming in zip((1, -1), sent, into, strict=True):
        if size == 1 and outgoing is not None and incoming is not None:
            incoming.copy_(outgoing)  # gloo cannot send to its own rank
            continue
        for function, tensor, peer in (
            (dist.isend, outgoing, rank + way),
            (dist.irecv, incoming, rank - way),
        ):
            if tensor is not None and tensor.numel():
                peer = dist.get_global_rank(group, peer % size)
                transfers.append(dist.P2POp(function, tensor.contiguous(), peer, group))
    for request in dist.batch_isend_irecv(transfers) if transfers else ():
        request.wait()
